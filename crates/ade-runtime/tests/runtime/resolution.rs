use std::fs;
use std::path::PathBuf;

use ade_runtime::{
    Binary, Environment, PackagedOptions, Resolver, Result, RuntimeSource, resolve_packaged_runtime,
};

use crate::support::{Lab, assert_error};

pub(crate) fn target() -> String {
    let os = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    format!("{os}-{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" })
}

fn package(lab: &Lab, dir: &str) -> PathBuf {
    lab.script(&format!("{dir}/bin/ade"), "");
    lab.write(&format!("{dir}/native/node_modules/x"), "");
    lab.write(&format!("{dir}/package.json"), "{}");
    lab.at(dir)
}

fn cache(lab: &Lab, marker: &str) {
    lab.script("home/bin/ade", "");
    lab.write(&format!("home/runtime/{}/node_modules/x", target()), "");
    lab.write(&format!("home/runtime/{}/.ade-sdk-channel", target()), marker);
}

/// Resolves offline, seeing nothing of the machine that runs the tests.
async fn resolve(lab: &Lab, resolver: Resolver) -> Result<Binary> {
    let path = format!("{0}plain:{0}folder:: {0}tools ", lab.at("").display());
    let resolver = resolver.allow_download(false).search_from(lab.at("app/src"));
    resolver.resolve(&lab.home, &Environment::new().set("PATH", path)).await
}

#[tokio::test]
async fn each_step_wins_over_the_later_ones() {
    let lab = Lab::new();
    let found = async |resolver| {
        let binary = resolve(&lab, resolver).await.unwrap();
        (binary.source.as_str(), binary.path, binary.root, binary.checksum_verified)
    };
    lab.write("plain/ade", "not executable");
    lab.write("folder/ade/x", "");
    let on_path = lab.script("tools/ade", "");
    assert_eq!(found(Resolver::new()).await, ("path", on_path.clone(), None, false));

    cache(&lab, r#"{"channel":"latest","checksumVerified":true}"#);
    let root = Some(lab.at("home/runtime").join(target()));
    assert_eq!(
        found(Resolver::new()).await,
        ("cached-download", lab.at("home/bin/ade"), root, true)
    );

    let dir = package(&lab, &format!("node_modules/@ade-dev/runtime-{}", target()));
    let bundled = ("bundled-package", dir.join("bin/ade"), Some(dir.join("native")), false);
    assert_eq!(found(Resolver::new()).await, bundled);
    assert_eq!(found(Resolver::new().runtime(" ").packaged(None)).await, bundled);

    assert_eq!(found(Resolver::new().runtime(&on_path)).await, ("explicit", on_path, None, false));
}

#[tokio::test]
async fn a_failure_lists_where_it_looked() {
    let lab = Lab::new();
    let error = resolve(&lab, Resolver::new()).await.unwrap_err();
    let places = ["downloads are off", "@ade-dev/runtime-", "app/src", "home/bin/ade", "/tools"];
    assert_error(&error, "runtime_unavailable", &places);
    assert!(!lab.home.as_path().exists());
}

#[tokio::test]
async fn a_package_is_pinned_by_its_folder_its_binary_or_a_link() {
    let lab = Lab::new();
    let dir = package(&lab, "deep/pkg");
    std::os::unix::fs::symlink(dir.join("bin/ade"), lab.at("link")).unwrap();
    for pinned in [dir.clone(), dir.join("bin/ade"), lab.at("link"), lab.at("x/../deep/pkg \n")] {
        let binary = resolve(&lab, Resolver::new().runtime(&pinned)).await.unwrap();
        assert_eq!(binary.node_modules, Some(dir.join("native/node_modules")), "{pinned:?}");
    }
    let other = package(&lab, "other").join("native");
    let binary = resolve(&lab, Resolver::new().runtime(dir).runtime_root(&other)).await.unwrap();
    assert_eq!(binary.node_modules, Some(other.join("node_modules")));
}

#[tokio::test]
async fn a_broken_pin_or_package_does_not_fall_through() {
    let lab = Lab::new();
    let good = lab.script("tools/ade", "");
    let dir = package(&lab, &format!("app/node_modules/@ade-dev/runtime-{}", target()));
    fs::remove_dir_all(dir.join("native")).unwrap();
    for (resolver, missing) in [
        (Resolver::new().runtime(lab.at("nothing")), "nothing"),
        (Resolver::new().runtime(lab.at("tools")), "tools/bin/ade"),
        (Resolver::new().runtime(&good).runtime_root(lab.at("tools")), "tools/node_modules"),
        (Resolver::new().runtime(&good).runtime_root(lab.at("no-root")), "no-root"),
        (Resolver::new(), "native/node_modules"),
    ] {
        assert_error(&resolve(&lab, resolver).await.unwrap_err(), "binary_not_found", &[missing]);
    }
}

#[tokio::test]
async fn the_cache_misses_for_another_pinned_release() {
    let lab = Lab::new();
    cache(&lab, "v1.2.82\n");
    for channel in ["", "latest", " v1.2.82 "] {
        assert!(!resolve(&lab, Resolver::new().channel(channel)).await.unwrap().checksum_verified);
    }
    let error = resolve(&lab, Resolver::new().channel("v1.3.0")).await.unwrap_err();
    assert_error(&error, "runtime_unavailable", &["not release v1.3.0"]);
    let error = resolve(&lab, Resolver::new().channel("../x")).await.unwrap_err();
    assert_error(&error, "invalid_option", &["../x"]);
}

#[tokio::test]
async fn a_packaged_runtime_is_absent_whole_or_an_error() {
    let lab = Lab::new();
    let find = |options: PackagedOptions| resolve_packaged_runtime(lab.at("res"), &options);
    assert_eq!(find(PackagedOptions::new()).unwrap(), None);
    assert_eq!(resolve_packaged_runtime(" ", &PackagedOptions::new()).unwrap(), None);

    let dir = package(&lab, "res/ade-runtime");
    let resolver = Resolver::new().packaged(find(PackagedOptions::new()).unwrap());
    let binary = resolve(&lab, resolver).await.unwrap();
    assert_eq!((binary.source, binary.root), (RuntimeSource::Packaged, Some(dir.join("native"))));
    assert_eq!(find(PackagedOptions::new().platform("win32")).unwrap(), None);

    fs::write(dir.join("bin/ade"), [0xCF, 0xFA, 0xED, 0xFE, 0x0C, 0, 0, 1]).unwrap();
    let mac = PackagedOptions::new().platform("darwin");
    assert!(find(mac.clone().arch("arm64")).unwrap().is_some());
    assert_eq!(find(mac.arch("x64")).unwrap(), None);

    lab.script("res/half/bin/ade", "");
    let error = find(PackagedOptions::new().dir("half")).unwrap_err();
    assert_error(&error, "binary_not_found", &["half/native/node_modules"]);
}
