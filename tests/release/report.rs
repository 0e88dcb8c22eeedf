//! A program that reads the first release's JSON can read today's.

use crate::{read, workplace};
use serde_json::Value;

/// The keys whose values are facts about the input. Other values may change, within their type.
const FACTS: [&str; 13] = [
    "version",
    "path",
    "verdict",
    "location",
    "kind",
    "may_run",
    "name",
    "kernel",
    "rule",
    "function",
    "instruction",
    "outcome",
    "before",
];

/// The first place where `new` does not hold what `old` does.
fn loss(key: &str, old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().find_map(|(key, old)| {
            new.get(key).map_or(Some(format!("{key} is gone")), |new| loss(key, old, new))
        }),
        // How the map is cut into ranges depends on where code goes.
        (Value::Array(old), Value::Array(new)) if key == "address_map" => {
            let kept =
                |old: &Value| new.iter().any(|new| keys(old).all(|it| new.get(it).is_some()));
            old.iter().find(|old| !kept(old)).map(|old| format!("no range is like {old}"))
        }
        (Value::Array(old), Value::Array(new)) => old
            .iter()
            .find(|old| new.iter().all(|new| loss(key, old, new).is_some()))
            .map(|old| format!("{key} has nothing like {old}")),
        _ if FACTS.contains(&key) && old != new => Some(format!("{key} was {old}, and is {new}")),
        (Value::Null, _) => None,
        _ => (std::mem::discriminant(old) != std::mem::discriminant(new))
            .then(|| format!("{key} has another type: {new}")),
    }
}

fn keys(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().unwrap().keys()
}

fn frozen() -> Value {
    serde_json::from_slice(&read("report.json")).unwrap()
}

#[test]
fn every_key_keeps_its_type_and_meaning() {
    let ran = workplace().run("reported --check --report -");
    let today = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(loss("", &frozen(), &today), None, "{today}");
}

#[test]
fn the_comparison_allows_additions_and_nothing_else() {
    let edited = |from: &str, to: &str| {
        let text = frozen().to_string().replace(from, to);
        loss("", &frozen(), &serde_json::from_str(&text).unwrap())
    };
    assert_eq!(edited("\"count\":1", "\"count\":1,\"cost\":2"), None);
    assert!(edited("\"advice\"", "\"help\"").is_some());
    assert!(edited("\"replaced\"", "\"patched\"").is_some());
    assert!(edited("\"line\":7", "\"line\":\"7\"").is_some());
    assert!(edited("needs-rewrite", "faulty").is_some());
}
