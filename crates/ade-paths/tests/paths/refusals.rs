use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use ade_paths::{
    Home, Rule, SandboxRoot, WorkDir, attachment_roots, check_attachment_root,
    filter_attachment_roots,
};

use crate::Tree;

#[test]
fn a_home_is_cleaned_as_text_and_keeps_its_symlinks() {
    let tree = Tree::with_dirs(&["real"]);
    tree.link("link", "real");
    let home = Home::new(tree.at("link//./x/../app/")).unwrap();
    assert_eq!(home.as_str(), tree.at("link/app").to_str().unwrap());
    assert_eq!(home.state_dir(), tree.at("link/app/personal-chats/state"));
    let here = std::env::current_dir().unwrap();
    assert_eq!(Home::new("./app").unwrap().as_path(), here.join("app"));
}

#[test]
fn unusable_homes_are_refused() {
    let tree = Tree::with_dirs(&[]);
    tree.link("top", "/");
    for (path, rule) in [
        ("".into(), Rule::Empty),
        ("  ".into(), Rule::Empty),
        ("~/app".into(), Rule::Tilde),
        ("/tmp/..".into(), Rule::Root),
        (tree.at("top"), Rule::Root),
        (OsStr::from_bytes(b"/a\xff").into(), Rule::NotText),
    ] {
        assert_eq!(Home::new(&path).unwrap_err().rule(), rule, "{path:?}");
    }
}

#[test]
fn a_home_is_made_private_unless_it_is_shared() {
    let tree = Tree::with_dirs(&[]);
    let home = Home::new(tree.at("a/b")).unwrap();
    let mode = || fs::metadata(&home).unwrap().permissions().mode() & 0o777;
    home.create().unwrap();
    assert_eq!(mode(), 0o700);
    fs::set_permissions(&home, fs::Permissions::from_mode(0o750)).unwrap();
    home.create().unwrap();
    assert_eq!(mode(), 0o700);
    fs::set_permissions(&home, fs::Permissions::from_mode(0o1777)).unwrap();
    home.create().unwrap();
    let chats = fs::metadata(home.as_path().join("personal-chats")).unwrap();
    assert_eq!((mode(), chats.permissions().mode() & 0o777), (0o777, 0o700));

    fs::write(tree.at("file"), "").unwrap();
    let refused = Home::new(tree.at("file/x")).unwrap().create().unwrap_err();
    assert_eq!(refused.rule(), Rule::Uncreatable);
    assert!(refused.to_string().contains("Not a directory"), "{refused}");
}

#[test]
fn every_rule_applies_to_the_resolved_form() {
    let tree = Tree::with_dirs(&["sdk/inner", "odd "]);
    tree.link("sdk-alias", "sdk");
    tree.link("sneaky", "sdk/inner");
    tree.link("dangling", "sdk/later");
    tree.link("top", "/");
    tree.link("loop", "loop");
    tree.link("spaced", "odd ");
    tree.link("bytes", OsStr::from_bytes(b"\xff"));
    let home = Home::new(tree.at("sdk-alias")).unwrap();
    for (path, rule) in [
        (PathBuf::new(), Rule::Empty),
        ("work".into(), Rule::Relative),
        ("~".into(), Rule::Tilde),
        (r" ~\work".into(), Rule::Tilde),
        ("/".into(), Rule::Root),
        ("/a\0b".into(), Rule::NotText),
        (tree.at("top"), Rule::Root),
        (tree.at("sdk"), Rule::InsideHome),
        (tree.at("sneaky/new/deeper"), Rule::InsideHome),
        (tree.at("dangling"), Rule::InsideHome),
        (tree.at("loop"), Rule::Unresolvable),
        (tree.at("spaced"), Rule::TrailingSpace),
        (tree.at("bytes"), Rule::NotText),
    ] {
        let refused = WorkDir::new(&path, &home).unwrap_err();
        assert_eq!((refused.rule(), refused.path()), (rule, &*path));
        assert_eq!(check_attachment_root(&path, &home).unwrap_err().rule(), rule);
    }
    assert!(WorkDir::new(tree.at("sdk-work"), &home).is_ok());
    assert!(WorkDir::new(&tree.base, &home).is_ok());

    fs::write(tree.at("file"), "").unwrap();
    let refused = WorkDir::new(tree.at("file"), &home).unwrap_err();
    assert_eq!(refused.rule(), Rule::NotADirectory);
}

#[test]
fn a_refusal_names_the_path_and_the_rule() {
    let refused = WorkDir::new("docs", &Home::new("/srv/app").unwrap()).unwrap_err();
    assert_eq!(
        refused.to_string(),
        "the working directory \"docs\" is relative; give an absolute path"
    );
}

#[test]
fn two_spellings_are_one_directory() {
    let tree = Tree::with_dirs(&["deep/work"]);
    tree.link("link", "deep/work");
    let home = Home::new(tree.at("sdk")).unwrap();
    let dir = |path| WorkDir::new(tree.at(path), &home).unwrap();
    assert_eq!(dir("link/new/ \n"), dir("deep/./work/new"));
    assert_eq!(dir("link/new").as_path(), tree.at("deep/work/new"));
    assert_eq!(dir("link/../x").as_path(), tree.at("x"));
}

#[test]
fn a_sandbox_root_is_absolute_and_lexical() {
    assert_eq!(SandboxRoot::new(" /a/b/../c/ ").unwrap().as_str(), "/a/c");
    assert_eq!(SandboxRoot::new("a").unwrap_err().rule(), Rule::Relative);
}

#[test]
fn filtering_keeps_order_and_reports_what_it_drops() {
    let tree = Tree::with_dirs(&["d1"]);
    tree.link("again", "d1");
    let home = Home::new(tree.at("sdk")).unwrap();
    let numbered: Vec<_> = (0..33).map(|n| tree.at(&format!("d{n}"))).collect();
    let paths = [&["/".into()], &numbered[..], &[tree.at("again")]].concat();

    let list = filter_attachment_roots(paths, &home);
    let kept: Vec<_> = list.roots.iter().map(|root| root.as_path()).collect();
    assert_eq!(kept, numbered[..32]);
    let dropped: Vec<_> = list.dropped.iter().map(|e| (e.path(), e.rule())).collect();
    assert_eq!(dropped, [("/".as_ref(), Rule::Root), (&*numbered[32], Rule::TooMany)]);
}

#[test]
fn the_strict_list_counts_repeats_and_fails_on_one_bad_entry() {
    let home = Home::new("/srv/app").unwrap();
    assert_eq!(attachment_roots(["/srv/a"; 32], &home).unwrap().len(), 1);
    let endless = attachment_roots(std::iter::repeat("/srv/a"), &home);
    assert_eq!(endless.unwrap_err().rule(), Rule::TooMany);
    let refused = attachment_roots(["/srv/a", "b"], &home).unwrap_err();
    assert_eq!(refused.path(), std::path::Path::new("b"));
}
