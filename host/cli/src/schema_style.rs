//! Rewrites a derived schema so that code generators make usable types from it.

use heck::ToUpperCamelCase;
use serde_json::{Map, Value, json};

/// Gives each kind of message a name and all its fields. Generators drop what stands beside `$ref`.
pub fn name_variants(schema: &mut Value, union: &str, tag: &str) {
    let Some(Value::Array(variants)) = schema.pointer_mut(union).map(Value::take) else { return };
    let mut references = Vec::new();
    for mut variant in variants {
        let kind = variant["properties"][tag]["const"].as_str().unwrap_or_default();
        let name = format!("{}Message", kind.to_upper_camel_case());
        let base = variant.as_object_mut().and_then(|fields| fields.remove("$ref"));
        let base = base.and_then(|path| schema.pointer(path.as_str()?.strip_prefix('#')?).cloned());
        let base = base.unwrap_or_default();
        for (field, rule) in base["properties"].as_object().into_iter().flatten() {
            variant["properties"][field] = rule.clone();
        }
        let required = [&variant, &base].map(|it| it["required"].as_array().cloned());
        variant["required"] = required.into_iter().flatten().flatten().collect();
        references.push(json!({"$ref": format!("#/$defs/{name}")}));
        schema["$defs"][name] = variant;
    }
    if let Some(union) = schema.pointer_mut(union) {
        *union = references.into();
    }
}

/// Removes the definitions that nothing refers to.
pub fn drop_unused(schema: &mut Value) {
    let text = schema.to_string();
    if let Some(definitions) = schema["$defs"].as_object_mut() {
        definitions.retain(|name, _| text.contains(&format!("\"#/$defs/{name}\"")));
    }
}

/// As the bridge reads: `null` equals absent, and a time may be a fraction or digits in quotes.
pub fn loosen(schema: &mut Value) {
    for definition in schema["$defs"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        let required = definition["required"].as_array().cloned().unwrap_or_default();
        let fields = definition.get_mut("properties").and_then(Value::as_object_mut);
        for (name, rule) in fields.into_iter().flatten() {
            let Some(rule) = rule.as_object_mut() else { continue };
            if name.ends_with("_ms") || name.ends_with("Ms") {
                rule.remove("format");
                rule.insert("pattern".into(), json!(r"^\s*[0-9]+(\.[0-9]+)?\s*$"));
                rule.insert("type".into(), json!(["number", "string", "null"]));
            } else if !required.contains(&json!(name)) {
                allow_null(rule);
            }
        }
    }
}

fn allow_null(rule: &mut Map<String, Value>) {
    if let Some(path) = rule.remove("$ref") {
        rule.insert("anyOf".into(), json!([{"$ref": path}, {"type": "null"}]));
    } else if let Some(kind @ Value::String(_)) = rule.get_mut("type") {
        *kind = json!([kind, "null"]);
    }
}
