//! `cargo xtask check-imports`: no crate's top-level modules import each other in a circle.
//!
//! It reads tokens, so it sees into the arguments of macros, and not into comments or strings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::workspace::Workspace;

/// The protocol's modules mirror the runtime's types, which contain each other. The one error type
/// of `ade-runtime` quotes the types that fail with it.
const EXEMPT: [&str; 2] = ["crates/ade-protocol", "crates/ade-runtime"];

/// The modules that each module imports.
type Graph = BTreeMap<String, BTreeSet<String>>;
type Read<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

pub(crate) fn check(workspace: &Workspace) -> Result<()> {
    let mut found = Vec::new();
    let is_exempt = |root: &Path| EXEMPT.iter().any(|it| root.starts_with(workspace.root.join(it)));
    for root in workspace.crate_roots().filter(|root| !is_exempt(root)) {
        let name = root.strip_prefix(&workspace.root)?.display();
        let graph = graph(root, &|file| fs::read_to_string(file)).context(name.to_string())?;
        found.extend(circles(&graph).iter().map(|circle| format!("{name}: {circle}")));
    }
    ensure!(found.is_empty(), "modules import each other in a circle:\n  {}", found.join("\n  "));
    Ok(())
}

fn graph(root: &Path, read: Read<'_>) -> Result<Graph> {
    let mut found = Found { read, modules: Graph::new(), aliases: BTreeMap::new() };
    found.scan(&list(read(root)?.parse().map_err(lexing)?), &[], &root.with_file_name(""))?;
    let Found { modules, aliases, .. } = found;
    let is_module = |name: &&String| modules.contains_key(*name);
    let mut graph = Graph::new();
    for (module, names) in &modules {
        let is_hidden = names.contains("*") || aliases.get("*").iter().any(is_module);
        ensure!(!is_hidden, "a `*` at the crate's root hides what `{module}` imports");
        let origins = names.iter().filter_map(|name| {
            Some(name).filter(is_module).or_else(|| aliases.get(name).filter(is_module))
        });
        graph.insert(module.clone(), origins.filter(|it| *it != module).cloned().collect());
    }
    Ok(graph)
}

/// The shortest circle through each module that is not in an earlier one.
fn circles(graph: &Graph) -> Vec<String> {
    let (mut circles, mut named) = (Vec::new(), BTreeSet::<&str>::new());
    for start in graph.keys().map(String::as_str) {
        let (mut ways, mut reached) = (vec![vec![start]], BTreeSet::new());
        while !ways.is_empty() && !named.contains(start) {
            let way = ways.remove(0);
            for next in graph[way[way.len() - 1]].iter().filter(|next| reached.insert(*next)) {
                let longer = [&way[..], &[next]].concat();
                if next == start {
                    circles.push(longer.join(" -> "));
                    named.extend(&way);
                }
                ways.push(longer);
            }
        }
    }
    circles
}

struct Found<'a> {
    read: Read<'a>,
    /// The names at the crate's root that each top-level module uses.
    modules: Graph,
    /// The first segment of the path of each name that the root imports.
    aliases: BTreeMap<String, String>,
}

impl Found<'_> {
    /// Reads code of the module at `place`, whose own modules are in `folder`.
    fn scan(&mut self, mut tokens: &[TokenTree], place: &[String], folder: &Path) -> Result<()> {
        let mut named_file = None;
        while let [first, rest @ ..] = tokens {
            tokens = match (first, rest) {
                (_, [TokenTree::Group(it), item @ ..]) if is(first, "#") && is_test(it) => {
                    after_item(item)
                }
                (_, [TokenTree::Group(it), rest @ ..])
                    if is(first, "#") && file_of(it).is_some() =>
                {
                    named_file = file_of(it);
                    rest
                }
                (_, [TokenTree::Ident(name), body, rest @ ..]) if is(first, "mod") => {
                    let name = name.to_string();
                    let files = match named_file.take() {
                        // It is relative to this file, which is in its folder or beside that.
                        Some(file) => [folder.join(&file), folder.with_file_name(&file)],
                        None => [format!("{name}.rs"), format!("{name}/mod.rs")]
                            .map(|it| folder.join(it)),
                    };
                    let folder = folder.join(&name);
                    let code = match body {
                        TokenTree::Group(inline) => inline.stream(),
                        _ => (self.read)(&files[0])
                            .or_else(|_| (self.read)(&files[1]))
                            .with_context(|| format!("no file for {}", folder.display()))?
                            .parse()
                            .map_err(lexing)?,
                    };
                    let place = [place, &[name]].concat();
                    self.modules.entry(place[0].clone()).or_default();
                    self.scan(&list(code), &place, &folder)?;
                    rest
                }
                (TokenTree::Group(group), _) => {
                    self.scan(&list(group.stream()), place, folder)?;
                    rest
                }
                _ if place.is_empty() && is(first, "use") => {
                    paths(rest, Vec::new(), &mut |path, name| {
                        let origin = path.iter().find(|it| !matches!(&***it, "crate" | "self"));
                        self.aliases.extend(origin.map(|origin| (name, origin.clone())));
                    })
                }
                _ if !place.is_empty() && (is(first, "crate") || is(first, "super")) => {
                    paths(tokens, Vec::new(), &mut |path, _| {
                        let ups = path.iter().take_while(|it| *it == "super").count();
                        let at = if ups == 0 { 1 } else { ups };
                        let name = path.get(at).filter(|_| ups == 0 || ups == place.len());
                        self.modules.entry(place[0].clone()).or_default().extend(name.cloned());
                    })
                }
                _ => rest,
            };
        }
        Ok(())
    }
}

/// Reports each path of a `use` tree with the name that it gets, and returns what follows the tree.
fn paths<'a>(
    tokens: &'a [TokenTree],
    mut path: Vec<String>,
    report: &mut dyn FnMut(&[String], String),
) -> &'a [TokenTree] {
    match tokens {
        [TokenTree::Group(group), rest @ ..] => {
            for branch in list(group.stream()).split(|token| is(token, ",")) {
                paths(branch, path.clone(), report);
            }
            rest
        }
        [segment, rest @ ..] => {
            path.push(segment.to_string());
            match rest {
                [a, b, rest @ ..] if is(a, ":") && is(b, ":") => return paths(rest, path, report),
                [word, name, ..] if is(word, "as") => report(&path, name.to_string()),
                _ => report(&path, segment.to_string()),
            }
            rest
        }
        [] => tokens,
    }
}

fn is_test(attribute: &proc_macro2::Group) -> bool {
    let text = attribute.stream().to_string().replace(' ', "");
    matches!(&*text, "test" | "cfg(test)") || text.starts_with("cfg(all(test,")
}

/// The file that a `path` attribute names.
fn file_of(attribute: &proc_macro2::Group) -> Option<String> {
    match &list(attribute.stream())[..] {
        [name, _, file] if is(name, "path") => Some(file.to_string().trim_matches('"').into()),
        _ => None,
    }
}

/// What follows the item, field or statement with which `tokens` begin.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let mut may_be_generic = false;
    let end = tokens.iter().position(|token| {
        may_be_generic |= ["fn", "impl", "struct", "enum", "trait"].iter().any(|it| is(token, it));
        matches!(token, TokenTree::Group(body) if body.delimiter() == Delimiter::Brace)
            || is(token, ";")
            || (is(token, ",") && !may_be_generic)
    });
    end.map_or(&[], |end| &tokens[end + 1..])
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(word) => word == text,
        TokenTree::Punct(mark) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

fn list(code: TokenStream) -> Vec<TokenTree> {
    code.into_iter().collect()
}

fn lexing(error: proc_macro2::LexError) -> anyhow::Error {
    anyhow!("a file is not Rust: {error}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The circles of a crate in which `a` imports `b`, which imports `c`.
    fn circles_with(c: &str) -> Result<Vec<String>> {
        let read = |file: &Path| match file.to_str() {
            Some("lib.rs") => Ok("mod a; mod b; mod c; pub use a::{A, B as Renamed};".into()),
            Some("a.rs") => Ok("use crate::b::B;".into()),
            Some("b.rs") => Ok("use crate::c;".into()),
            Some("elsewhere.rs") => Ok("use crate::a;".into()),
            Some("c.rs") => Ok(c.into()),
            _ => Err(io::ErrorKind::NotFound.into()),
        };
        Ok(circles(&graph(Path::new("lib.rs"), &read)?))
    }

    #[test]
    fn every_way_to_import_closes_a_circle() -> Result<()> {
        for c in [
            "use crate::a::A;",
            "use crate::{c::{self, C}, a};",
            "use crate::A;",
            "use crate::{Renamed as Again};",
            "fn f() { println!(\"{}\", crate::a::f::<u8>()) }",
            "use super::a;",
            "#[path = \"elsewhere.rs\"] #[allow(unused)] mod inner;",
            "mod inner { fn f(_: super::super::A) {} }",
            "struct C { #[cfg(test)] x: u8, a: crate::A }",
            "#[cfg(test)] mod tests; #[cfg(any(unix, test))] use crate::a;",
        ] {
            assert_eq!(circles_with(c)?, ["a -> b -> c -> a"], "{c}");
        }
        assert!(circles_with("use super::*;").is_err());
        Ok(())
    }

    #[test]
    fn comments_tests_and_a_module_s_own_names_do_not() -> Result<()> {
        for c in [
            "/// [`A`](crate::A)\npub(crate) fn f() { \"crate::a\"; } // crate::a",
            "#[cfg(test)] mod tests { use crate::a; }",
            "#[cfg(all(test, unix))] impl<T, U> From<crate::A> for C<T, U> {}",
            "#[test] fn f() { crate::a::f() }",
            "mod a {} mod inner { use super::a; use crate::c; }",
        ] {
            assert!(circles_with(c)?.is_empty(), "{c}");
        }
        Ok(())
    }
}
