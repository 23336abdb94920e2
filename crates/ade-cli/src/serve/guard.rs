//! Who is let in. Any site that the user visits can send requests to loopback.

use std::io;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::assets;

/// Trusted Types make every way of turning a string into markup throw.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'; \
                      trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // The address holds the token.
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone)]
pub(super) struct Guard {
    port: u16,
    token: String,
}

impl Guard {
    pub(super) fn new(port: u16) -> io::Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self { port, token: hex::encode(secret) })
    }

    pub(super) fn token(&self) -> &str {
        &self.token
    }

    pub(super) fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    fn refusal(&self, request: &Request) -> Option<(StatusCode, &'static str)> {
        let values =
            |name| request.headers().get_all(name).iter().map(|v| v.to_str().unwrap_or(""));
        let host = match values(header::HOST).collect::<Vec<_>>()[..] {
            [host] if self.is_own(host) => host,
            _ => return Some((StatusCode::FORBIDDEN, "This server answers only as 127.0.0.1.\n")),
        };
        // A program that is no browser sends no origin.
        if values(header::ORIGIN).any(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Some((StatusCode::FORBIDDEN, "This server answers only its own page.\n"));
        }
        let token = token_in(request.uri()).unwrap_or_default();
        let is_right = bool::from(token.as_bytes().ct_eq(self.token.as_bytes()));
        let advice = "The token is missing or wrong. Open the address that ade-chat printed.\n";
        (!is_right).then_some((StatusCode::UNAUTHORIZED, advice))
    }

    /// Any other name could be a site's own, made to resolve to loopback.
    fn is_own(&self, host: &str) -> bool {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        ["127.0.0.1", "localhost"].contains(&name) && port == self.port.to_string()
    }
}

fn token_in(uri: &Uri) -> Option<&str> {
    match uri.path().strip_prefix(assets::FOLDER) {
        Some(rest) => rest.split('/').next(),
        None => uri.query()?.split('&').find_map(|pair| pair.strip_prefix("token=")),
    }
}

pub(super) async fn admit(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let mut response = match guard.refusal(&request) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    let headers = HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
