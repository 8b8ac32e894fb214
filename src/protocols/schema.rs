//! JSON schemas for tools' parameters: made from types, and enforced so that none promises more than is checked.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use super::text::clip;
use crate::model::{Code, Failure, Result, did_you_mean};

/// The schema of `T`, inline and plain: clients drop tools over `$ref` or `oneOf`, and models pay for every token.
pub fn of<T: JsonSchema>() -> Value {
    described::<T>().1
}

/// The doc comment of `T` on one line, and the schema without that comment.
pub fn described<T: JsonSchema>() -> (String, Value) {
    let mut settings = SchemaSettings::default().with_transform(RecursiveTransform(simplify));
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    let description = schema.remove("description").unwrap_or_default();
    (description.as_str().unwrap_or_default().to_owned(), schema.into())
}

/// An enum must have only unit variants, since a plain schema can't describe any other.
fn simplify(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else { return };
    // An enum with doc comments is `oneOf` its variants, and an optional one is `anyOf` that and null.
    if let Some(Value::Object(inner)) = fields.shift_remove("anyOf").map(|mut options| options[0].take()) {
        *fields = inner.into_iter().chain(std::mem::take(fields)).collect();
    }
    if let Some(Value::Array(variants)) = fields.shift_remove("oneOf") {
        let names = |variant: &Value| variant["enum"].as_array().cloned().unwrap_or(vec![variant["const"].clone()]);
        fields.insert("type".into(), "string".into());
        fields.insert("enum".into(), variants.iter().flat_map(names).collect());
    }
    let has_range = fields.contains_key("maximum");
    let empty_values = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    fields.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "title" | "format" => false,
        "minimum" => has_range || *value != 0,
        "additionalProperties" => *value != true,
        "default" => !empty_values.contains(value),
        _ => true,
    });
    for (keyword, value) in fields {
        match (keyword.as_str(), &mut *value) {
            ("type", Value::Array(kind_and_null)) => *value = kind_and_null.remove(0),
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            _ => {}
        }
    }
    unwrap_description(schema);
}

/// Makes a doc comment plain text: its lines are joined, and its links become their words.
pub fn unwrap_description(schema: &mut Schema) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ").replace("[`", "`").replace("`]", "`");
    }
}

/// For TOML and query strings, where a value may be absent but never null.
pub fn drop_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Array(options)) = schema.get_mut("anyOf") {
        options.retain(|option| option["type"] != "null");
    }
    if let Some(kinds) = schema.get_mut("type").filter(|kinds| kinds[1] == "null") {
        *kinds = kinds[0].take();
    }
}

/// Checks arguments against an object's schema, and fills in its defaults. A null counts as absent.
pub fn enforce(mut given: Map<String, Value>, schema: &Value) -> Result<Map<String, Value>> {
    let none = Map::new();
    let properties = schema["properties"].as_object().unwrap_or(&none);
    let names = || properties.keys().map(String::as_str);
    let signature = || format!("The parameters are: {}.", names().collect::<Vec<_>>().join(", "));
    given.retain(|_, value| !value.is_null());
    if let Some(unknown) =
        given.keys().find(|name| schema["additionalProperties"] == false && !properties.contains_key(*name))
    {
        let failure = Failure::new(Code::InvalidInput, format!("there is no parameter `{}`", clip(unknown, 80)));
        return Err(failure.hint(did_you_mean(unknown, names()).unwrap_or_else(signature)));
    }
    for (name, property) in properties {
        let is_required = schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name));
        match (given.get_mut(name), property.get("default")) {
            (Some(value), _) => {
                check(value, property).map_err(|rule| Failure::new(Code::InvalidInput, format!("`{name}` {rule}")))?
            }
            (None, Some(default)) => drop(given.insert(name.clone(), default.clone())),
            (None, None) if is_required => {
                return Err(Failure::new(Code::InvalidInput, format!("`{name}` is missing")).hint(signature()));
            }
            (None, None) => {}
        }
    }
    Ok(given)
}

/// The error is the rule that the value breaks, to follow its name.
pub fn check(value: &mut Value, schema: &Value) -> Result<(), String> {
    let kind = schema["type"].as_str().unwrap_or_default();
    // JSON Schema counts 2.0 as an integer, and serde doesn't.
    if let Some(whole) = value.as_f64().filter(|number| kind == "integer" && value.is_f64() && number.fract() == 0.0) {
        *value = (whole as i64).into();
    }
    let (size, least, most, unit) = match (kind, &mut *value) {
        ("string", Value::String(text)) => (text.chars().count() as f64, "minLength", "maxLength", " characters long"),
        ("integer" | "number", Value::Number(number)) if kind == "number" || !number.is_f64() => {
            (number.as_f64().unwrap_or_default(), "minimum", "maximum", "")
        }
        ("array", Value::Array(items)) => {
            items.iter_mut().try_for_each(|item| {
                check(item, &schema["items"]).map_err(|rule| format!("has an item that {rule}"))
            })?;
            (items.len() as f64, "minItems", "maxItems", " items long")
        }
        ("boolean", Value::Bool(_)) | ("object", Value::Object(_)) | ("", _) => return Ok(()),
        _ => return Err(format!("must be of type {kind}")),
    };
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        return Err(format!("must be one of {}", choices.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")));
    }
    match (schema[least].as_f64(), schema[most].as_f64()) {
        (Some(least), _) if size < least => return Err(format!("must be at least {least}{unit}")),
        (_, Some(most)) if size > most => return Err(format!("must be at most {most}{unit}")),
        _ => {}
    }
    match schema["pattern"].as_str().zip(value.as_str()) {
        Some((pattern, text))
            if !fancy_regex::Regex::new(pattern).and_then(|regex| regex.is_match(text)).unwrap_or(false) =>
        {
            Err(format!("must match {pattern}"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(dead_code)]
    fn a_derived_schema_is_plain_and_in_order() {
        #[derive(JsonSchema)]
        struct Inner {
            #[serde(default)]
            force: bool,
        }
        #[derive(JsonSchema)]
        struct Outer {
            title: String,
            #[serde(flatten)]
            inner: Inner,
            depth: Option<usize>,
        }
        let fields = json!({"title": {"type": "string"}, "force": {"type": "boolean"}, "depth": {"type": "integer"}});
        assert_eq!(of::<Outer>(), json!({"type": "object", "properties": fields, "required": ["title"]}));
        assert_eq!(of::<Outer>()["properties"].to_string(), fields.to_string());
    }

    #[test]
    fn every_keyword_is_enforced() {
        let schema = json!({"additionalProperties": false, "required": ["id"], "properties": {
            "id": {"type": "string", "pattern": "^[a-c]+$", "maxLength": 3},
            "limit": {"type": "integer", "minimum": 1, "default": 5},
            "tags": {"type": "array", "maxItems": 1, "items": {"type": "string", "enum": ["x"]}},
        }});
        let cases = [
            (json!({"id": "a", "tags": null}), r#"{"id":"a","limit":5}"#),
            (json!({"id": "a", "limit": 2.0}), r#"{"id":"a","limit":2}"#),
            (json!({}), "`id` is missing"),
            (json!({"id": "a\n"}), "`id` must match ^[a-c]+$"),
            (json!({"id": "aaaa"}), "`id` must be at most 3 characters long"),
            (json!({"id": "a", "limit": 0}), "`limit` must be at least 1"),
            (json!({"id": "a", "limit": 1.5}), "`limit` must be of type integer"),
            (json!({"id": "a", "tags": ["y"]}), r#"`tags` has an item that must be one of "x""#),
            (json!({"id": "a", "tags": ["x", "x"]}), "`tags` must be at most 1 items long"),
            (json!({"id": "a", "limits": 1}), "there is no parameter `limits`"),
        ];
        for (given, expected) in cases {
            let result = enforce(given.as_object().unwrap().clone(), &schema);
            assert_eq!(result.map_or_else(|failure| failure.message, |filled| json!(filled).to_string()), expected);
        }
    }
}
