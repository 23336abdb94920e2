use std::cell::Cell;
use std::path::{Component, PathBuf};

use ade_paths::relative_to;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::Tree;

fn maze() -> Tree {
    let tree = Tree::with_dirs(&["root/a/b", "root-twin", "outside/a"]);
    tree.link("alias", "root");
    tree.link("root/in", "a/b");
    tree.link("root/out", "../outside/a");
    tree.link("root/gone", "../outside/missing");
    tree.link("root/loop", "loop");
    tree.link("outside/back", tree.at("root/a"));
    tree
}

#[test]
fn links_and_parents_resolve_part_by_part() {
    let tree = maze();
    for (path, expected) in [
        ("root", Some("")),
        ("root/a/new.txt", Some("a/new.txt")),
        ("alias/in/f", Some("a/b/f")),
        ("root/in/../f", Some("a/f")),
        ("root/missing/../in", Some("a/b")),
        ("outside/back/f", Some("a/f")),
        ("root/out/f", None),
        ("root/out/../f", None),
        ("root/missing/../out", None),
        ("root/gone", None),
        ("root/loop", None),
        ("root-twin/f", None),
    ] {
        for root in ["root", "alias"] {
            let found = relative_to(tree.at(path), tree.at(root));
            assert_eq!(found, expected.map(PathBuf::from), "{path} in {root}");
        }
    }
}

#[test]
fn a_relative_path_starts_at_the_root_and_a_missing_root_holds_nothing() {
    let tree = maze();
    assert_eq!(relative_to("in", tree.at("root")), Some("a/b".into()));
    assert_eq!(relative_to("../f", tree.at("root")), None);
    assert_eq!(relative_to(tree.at("none/f"), tree.at("none")), None);
}

#[test]
fn containment_agrees_with_the_kernel() {
    let tree = maze();
    let root = tree.at("root");
    let names = ["..", "..", ".", "a", "b", "in", "out", "back", "root", "alias", "gone", "new"];
    let paths = prop::collection::vec(prop::sample::select(names.to_vec()), 0..6);
    let (inside, outside) = (Cell::new(0), Cell::new(0));
    let mut runner = TestRunner::new(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&paths, |parts| {
        let path = root.join(parts.join("/"));
        let found = relative_to(&path, &root);
        if let Ok(real) = path.canonicalize() {
            prop_assert_eq!(found.as_deref(), real.strip_prefix(&root).ok());
            let seen = if found.is_some() { &inside } else { &outside };
            seen.set(seen.get() + 1);
        }
        if let Some(relative) = &found {
            let plain = |part| matches!(part, Component::Normal(_));
            prop_assert!(relative.components().all(plain));
            prop_assert_eq!(&relative_to(relative, &root), &found);
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(inside.get() > 100 && outside.get() > 100);
}
