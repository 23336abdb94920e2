//! Seeded properties of the store and its reader.

use std::collections::BTreeMap;
use std::fs;

use ade_protocol::config::{Budget, Fallback, McpServer, PermissionPolicy, Permissions};
use ade_store::{Record, Store};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{option, sample};

use crate::{SAMPLE, Site, record};

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(13);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn text() -> impl Strategy<Value = String> {
    let awkward = sample::select(vec!["\n  ", "\r\n", "\"", "\\ud83d", "\u{fffd}", "\u{feff}"]);
    let piece = prop_oneof![any::<char>().prop_map(String::from), awkward.prop_map(String::from)];
    vec(piece, 1..5).prop_map(|pieces| pieces.concat())
}

fn server() -> impl Strategy<Value = McpServer> {
    prop_oneof![
        text().prop_map(|url| McpServer::sse(url).into()),
        (text(), text()).prop_map(|(url, name)| McpServer::http(url).header(name, "v").into()),
        (text(), text()).prop_map(|(it, arg)| McpServer::stdio(it).arg(&arg).env(arg, "v").into()),
    ]
}

fn permissions() -> impl Strategy<Value = Permissions> {
    prop_oneof![
        Just(Permissions::Default),
        Just(Permissions::AlwaysAllow),
        text().prop_map(|rule| PermissionPolicy::new(Fallback::Ask).deny_tool(rule).into()),
        text().prop_map(|root| PermissionPolicy::new(Fallback::Deny).sandbox_root(root).into()),
    ]
}

fn budget() -> impl Strategy<Value = Budget> {
    prop_oneof![
        (0..1_u64 << 40).prop_map(Budget::tokens),
        (0..100_000).prop_map(|cents| Budget::cost_usd(f64::from(cents) / 100.0)),
    ]
}

prop_compose! {
    fn any_record()(
        session in "[ab]",
        title in option::of(text()),
        instructions in option::of(text()),
        roots in option::of(vec(text().prop_map_into(), 0..3)),
        servers in btree_map("[xy]", server(), 0..3),
        permissions in option::of(permissions()),
        budget in option::of(budget()),
    ) -> Record {
        let mut record = record(&session);
        record.title = title;
        record.instructions = instructions.map(Into::into);
        record.attachment_roots = roots;
        record.mcp_servers = servers.iter().map(|(name, it)| (name.clone(), it.into())).collect();
        record.permissions = permissions;
        record.budget = budget;
        record
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn two_stores_behave_as_one_map(
        keys in vec(text(), 3),
        steps in vec((0..2_usize, 0..3_usize, 0..4, any_record()), 1..16),
    ) {
        let site = Site::new();
        let stores = [site.open(), site.open()];
        let mut model = BTreeMap::<String, Record>::new();
        for (who, key, action, mut record) in steps {
            let (store, key) = (&stores[who], &keys[key]);
            match (action, model.get(key)) {
                (0, _) => {
                    store.remove(key)?;
                    model.remove(key);
                }
                (1, standing) => {
                    let updated = store.update(key, |it| *it = record.clone())?;
                    prop_assert_eq!(updated.is_some(), standing.is_some());
                    model.entry(key.clone()).and_modify(|it| *it = record);
                }
                (_, standing) => {
                    let result = store.insert(key, Some("a"), record.clone())?;
                    match standing {
                        Some(old) if old.session_id != "a" => record = old.clone(),
                        Some(old) => record.created_at = old.created_at.clone(),
                        None => {}
                    }
                    prop_assert_eq!(&result, &record);
                    model.insert(key.clone(), record);
                }
            }
            prop_assert_eq!(stores[1 - who].records()?, Vec::from_iter(model.clone()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_mangled_file_is_refused_and_kept_or_loses_nothing_to_a_write(
        edits in vec((any::<sample::Index>(), 0..4_usize, text()), 1..3),
    ) {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for (at, cut, insert) in edits {
            let at = at.index(bytes.len() - cut);
            bytes.splice(at..at + cut, insert.bytes());
        }
        let site = Site::with(&bytes);
        match Store::open(&site.home) {
            Ok(store) => {
                let before = store.records()?;
                store.insert("added", None, record("added"))?;
                let mut after = site.open().records()?;
                after.retain(|(key, _)| key != "added");
                prop_assert_eq!(after, before);
            }
            Err(error) => prop_assert!(error.is_damaged() && fs::read(site.file())? == bytes),
        }
    }
}
