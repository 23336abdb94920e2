//! `${VAR}` and its kin in a file of MCP servers.

use std::path::Path;

/// Replaces `${VAR}`, `${VAR:-fallback}`, `${env:VAR}`, `${workspaceFolder}` and `${userHome}`.
/// An error names the variable, and never a value.
pub(super) fn expand(
    text: &str,
    project: &Path,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let (inner, after) = after.split_once('}').ok_or("has a `${` with no `}`")?;
        let (name, fallback) = inner.split_once(":-").map_or((inner, None), |(a, b)| (a, Some(b)));
        if inner.contains("${") {
            return Err("has one `${…}` inside another, which is not supported".into());
        }
        let value = match name {
            "workspaceFolder" => Some(project.display().to_string()),
            "userHome" => std::env::home_dir().map(|home| home.display().to_string()),
            _ if name.starts_with("input:") => {
                return Err(format!(
                    "has ${{{name}}}, which only an editor asks for; use ${{VAR}}"
                ));
            }
            _ => variable(name.strip_prefix("env:").unwrap_or(name)),
        };
        let value =
            value.filter(|it| !it.is_empty() || fallback.is_none()).or(fallback.map(Into::into));
        let value = value.ok_or_else(|| format!("needs the variable {name}, which is not set"))?;
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[test]
fn a_value_is_put_in_once_and_a_missing_one_is_named() {
    let variable = |name: &str| match name {
        "A" => Some("${B}".to_owned()),
        "EMPTY" => Some(String::new()),
        _ => None,
    };
    let expand = |text| expand(text, "/p".as_ref(), variable);
    let all = "$A ${A} ${env:A} ${A:-x} ${B:-x} ${EMPTY:-y} ${EMPTY}${B:-}${workspaceFolder}";
    assert_eq!(expand(all).as_deref(), Ok("$A ${B} ${B} ${B} x y /p"));
    for (bad, words) in [
        ("${B}", "variable B"),
        ("${A", "no `}`"),
        ("${input:key}", "input:key"),
        ("${B:-${A}}", "inside"),
    ] {
        assert!(expand(bad).is_err_and(|why| why.contains(words)), "{bad}");
    }
}
