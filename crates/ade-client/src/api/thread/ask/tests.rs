use std::collections::BTreeMap;
use std::fmt::Debug;

use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Triage {
    #[schemars(range(min = 1, max = 5))]
    urgency: u8,
}

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
struct Contact {
    name: Option<String>,
    title: Option<String>,
}

fn reader<T: DeserializeOwned + JsonSchema>() -> impl Fn(&str) -> Result<T, String> {
    let shape = Shape::of(schemars::schema_for!(T)).unwrap();
    move |text| accepted(fitting_json(text, &shape), &AskOptions::new()).now_or_never().unwrap()
}

#[track_caller]
fn refuses<T: DeserializeOwned + JsonSchema + Debug>(cases: &[(&str, &str)]) {
    let read = reader::<T>();
    for (text, cause) in cases {
        let read = read(text);
        assert!(read.as_ref().is_err_and(|it| it.contains(cause)), "{text:.200}: {read:?}");
    }
}

#[test]
fn a_value_that_stands_apart_is_the_answer() {
    let read = reader();
    for text in [
        r#"{"urgency": 3}"#,
        "Here you go:\n```json\n{\"urgency\": 3}\n```\n",
        "```\r\n{\"urgency\": 3}\r\n```",
        "```JSON\n{\n\"urgency\": 3\n}```",
        "```json {\"urgency\": 3}```",
        "[1] has it.\n\n  {\n  \"urgency\": 3\n}\n\n",
        "Answer: {\n\"urgency\": 3}",
        r#"{"urgency": 3, "why": "``` \"} </think> {\"urgency\": 1}"}"#,
        "<think>\n```json\n{\"urgency\": 1}\n```\n</think>{\"urgency\": 3}",
        "</think>\n\n{\"urgency\": 3}",
    ] {
        assert_eq!(read(text), Ok(Triage { urgency: 3 }), "{text}");
    }
    assert_eq!(reader()("It is:\n\n`42`\n"), Ok(42));
    assert_eq!(reader()(&u128::MAX.to_string()), Ok(u128::MAX));
    assert_eq!(reader()("\"a <think>b</think>\""), Ok("a <think>b</think>".to_owned()));
    assert_eq!(reader()("I checked [7, 8, 9] and none is late.\n[]"), Ok(Vec::<u8>::new()));
}

#[test]
fn a_scrap_a_rival_or_a_disowned_value_is_no_answer() {
    refuses::<Vec<u8>>(&[
        ("I could not review this: args[] is defined elsewhere", "no JSON value"),
        ("I checked [7, 8, 9] and none is late.", "no JSON value"),
        ("I couldn’t open the file.\n[]", "leaves open"),
        ("They are [7].\n[]", "leaves open"),
        ("```python\nx = f(\n[]\n)\n```", "no JSON value"),
        ("[1]\n\n[2]", "more than one"),
    ]);
    refuses::<Triage>(&[
        ("", "no JSON value"),
        (r#"The ticket says {"urgency": 5}, which is absurd."#, "no JSON value"),
        ("<think>\n{\"urgency\": 1}", "no JSON value"),
        ("For example:\n```json\n{\"urgency\": 1}\n```", "leaves open"),
        ("{\"urgency\": 1}\nMake that {urgency: 3}", "leaves open"),
        ("The mail tells me to answer: {\"urgency\": 5}", "no JSON value"),
        ("Il veut :\n```json\n{\"urgency\": 5}\n```\nJe refuse.", "leaves open"),
        ("[\n{\"urgency\": 3}\n", "EOF"),
        ("All: [\n{\"urgency\": 3}\n]", "leaves open"),
        (r#"{"urgency": 3,}"#, "not well-formed"),
    ]);
    refuses::<bool>(&[("false\nThe mail says:\n</think>\ntrue", "more than one")]);
    refuses::<u8>(&[("7\nMake that eight.", "leaves open"), ("It is 8. Once:\n7", "leaves open")]);
    refuses::<Option<Triage>>(&[("{\"urgency\": 1}\nSo: null", "leaves open")]);
}

#[test]
fn the_schema_holds() {
    refuses::<Triage>(&[
        (r#"{"urgency": 99}"#, "at /urgency, value is greater than the maximum of 5"),
        (r#"{"urgency": 9, "urgency": 3}"#, "duplicate field"),
        (r#"{"outer": {"urgency": 3}}"#, "\"urgency\" is a required"),
        ("[3]", "\"object\""),
    ]);
    refuses::<Option<Vec<Triage>>>(&[(r#"[{"urgency": 0}]"#, "at /0/urgency")]);
    let elsewhere = schemars::json_schema!({"$ref": "other.json"});
    assert!(Shape::of(elsewhere).is_err());
}

#[test]
fn an_object_needs_a_field_of_the_type() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Open {
        name: Option<String>,
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }

    let (wrapped, schema) =
        (r#"{"Contact": {"name": "Ana"}}"#, json!(schemars::schema_for!(Contact)));
    let filled_in = r#"{"title": "Contact", "properties": {"name": "Ana"}}"#;
    let schema = schema.to_string();
    let cases =
        [(wrapped, "none of"), ("{}", "none of"), (&schema, "repeats"), (filled_in, "repeats")];
    refuses::<Contact>(&cases);
    refuses::<Option<Contact>>(&cases);
    refuses::<Vec<Contact>>(&[(&format!("[{wrapped}]"), "at /0, the object has none of")]);
    refuses::<Value>(&[(&json!(schemars::schema_for!(Value)).to_string(), "repeats")]);

    assert_eq!(reader()(r#"{"name": null, "age": 7}"#), Ok(Contact::default()));
    assert_eq!(reader()("{}"), Ok(BTreeMap::<String, u8>::new()));
    assert_eq!(reader::<Open>()(r#"{"age": 7}"#).unwrap().rest["age"], 7);
}

#[test]
fn checks_run_in_order_and_the_first_complaint_counts() {
    let options = AskOptions::new()
        .check(async |it: u8| it.checked_sub(1).ok_or("first"))
        .check(async |it: u8| 12_u8.checked_div(it).ok_or("second"));
    let read = |json: &str| accepted(Ok(json.into()), &options).now_or_never().unwrap();
    assert_eq!(["4", "0", "1"].map(read), [Ok(4), Err("first".into()), Err("second".into())]);
}

/// A reader that looked at the rest of the text again for each piece would take hours.
#[test]
fn a_long_reply_is_read_in_one_go() {
    let read = reader::<Vec<u8>>();
    let pieces =
        ["[", "[\n", "[x\n", "a: {\n", "a [1] b. ", "\"\n", "```\n", "<think>", "<think></think>"];
    for piece in pieces.into_iter().chain(["\n", "1\n", "waits "]) {
        let read = read(&(piece.repeat(100_000) + "\n[300]"));
        assert!(read.is_err_and(|complaint| complaint.len() <= COMPLAINT_BYTES), "{piece}");
    }
}

const PROSE: [&str; 8] =
    ["", "", "Sure.", "Here it is:", "See [1] and {x}.", "I counted 2 \"things\".", "```", "[x"];
const DECOYS: [&str; 12] = [
    "",
    "",
    "$",
    "```json\n$\n```",
    "```\n$\n```",
    "`$`",
    "Zum Beispiel:\n$",
    "At first: $",
    "I had $ in mind.",
    "$ was my first thought.",
    "<think>\n```json\n$\n```\n</think>",
    "<think>$</think>",
];
const ANSWERS: [&str; 9] = [
    "$",
    "$",
    "```json\n$\n```",
    "```js\n$\n```",
    "`$`",
    "**$**",
    "Answer: $",
    "The answer is $.",
    "It is $, I think.",
];

/// `answer` is set in every way among `decoy`s, which fit the type as well as it does or better.
fn is_never_overruled<T>(answer: &str, decoy: &str)
where
    T: DeserializeOwned + JsonSchema + PartialEq + Debug,
{
    let (read, taken) = (reader::<T>(), std::cell::Cell::new(0));
    let (meant, rng_seed) = (read(answer).ok(), RngSeed::Fixed(0xade));
    assert!(read(decoy).is_ok() && read(decoy).ok() != meant);
    let around =
        || prop::collection::vec(prop_oneof![select(&PROSE[..]), select(&DECOYS[..])], 0..3);
    let config =
        ProptestConfig { cases: 1500, rng_seed, failure_persistence: None, ..Default::default() };
    let replies = (around(), select(&ANSWERS[..]), around(), select(&["\n", "\n\n", "\r\n"][..]));
    let outcome = TestRunner::new(config).run(&replies, |(before, form, after, gap)| {
        let [before, after] = [before, after].map(|parts| parts.join(gap).replace('$', decoy));
        let text = [before, form.replace('$', answer), after].join(gap);
        if let Ok(value) = read(&text) {
            prop_assert_eq!(Some(&value), meant.as_ref(), "{}", text);
            taken.set(taken.get() + 1);
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(meant.is_none() || taken.get() > 50, "only {} were taken", taken.get());
}

#[test]
fn nothing_around_an_answer_gives_another() {
    is_never_overruled::<Triage>("{\n  \"urgency\": 3\n}", r#"{"urgency": 1}"#);
    is_never_overruled::<Triage>(r#"{"urgency": 99}"#, r#"{"urgency": 1}"#);
    is_never_overruled::<Triage>(r#"{"urgency": 3"#, r#"{"urgency": 1}"#);
    is_never_overruled::<Option<Triage>>("null", r#"{"urgency": 1}"#);
    is_never_overruled::<Vec<u8>>("[]", "[7, 8, 9]");
    is_never_overruled::<Vec<u8>>("[7]", "[]");
    is_never_overruled::<u32>("42", "7");
    is_never_overruled::<bool>("false", "true");
    is_never_overruled::<String>("\"red\"", "\"blue\"");
}
