//! The schemas of bodies, in the forms that client generators handle.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value};

use crate::protocols::schema::{drop_null, unwrap_description};

/// Requests and answers are kept apart, since a field that a request may leave out is always there in an answer.
pub struct Schemas {
    requests: SchemaGenerator,
    answers: SchemaGenerator,
}

impl Schemas {
    pub fn new() -> Self {
        let mut as_objects = ReplaceBoolSchemas::default();
        as_objects.skip_additional_properties = true;
        let mut settings = SchemaSettings::draft2020_12()
            .with_transform(as_objects)
            .with_transform(RecursiveTransform(unwrap_description))
            .with_transform(RecursiveTransform(list_choices));
        settings.definitions_path = "/components/schemas".into();
        Self {
            requests: settings.clone().with_transform(RecursiveTransform(spread_alternatives)).into_generator(),
            answers: settings.for_serialize().with_transform(RecursiveTransform(allow_new_choices)).into_generator(),
        }
    }

    pub fn of_request<T: JsonSchema>(&mut self) -> Schema {
        self.requests.subschema_for::<T>()
    }

    pub fn has_required_fields<T: JsonSchema>(&mut self) -> bool {
        T::json_schema(&mut self.requests).get("required").is_some()
    }

    /// The schema of each field.
    pub fn of_query<T: JsonSchema>(&mut self) -> Map<String, Value> {
        let mut schema = T::json_schema(&mut self.requests);
        RecursiveTransform(drop_null).transform(&mut schema);
        schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
    }

    pub fn of_answer<T: JsonSchema>(&mut self) -> Value {
        self.answers.subschema_for::<T>().into()
    }

    /// Where both have a type, the request's schema holds, and answers fit it too.
    pub fn definitions(mut self) -> Map<String, Value> {
        let mut definitions = self.answers.take_definitions(true);
        definitions.extend(self.requests.take_definitions(true));
        definitions.sort_keys();
        definitions
    }
}

/// An enum with doc comments is `oneOf` its variants, and generators make a class of each.
fn list_choices(schema: &mut Schema) {
    let variants = schema.get("oneOf").and_then(Value::as_array);
    let choices = variants.and_then(|variants| variants.iter().map(|variant| variant.get("const").cloned()).collect());
    if let Some(choices) = choices {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), Value::Array(choices));
    }
}

/// A generated enum refuses the error code or kind that a later release adds.
fn allow_new_choices(schema: &mut Schema) {
    if let Some(choices) = schema.remove("enum") {
        schema.insert("examples".into(), choices);
    }
}

/// An enum with data is `oneOf` some objects of one field each. Generators fail on that, or lose the fields beside it.
fn spread_alternatives(schema: &mut Schema) {
    let Some(Value::Array(alternatives)) = schema.remove("oneOf") else { return };
    let mut fields = match schema.remove("properties") {
        Some(Value::Object(others)) => others,
        _ => {
            schema.insert("minProperties".into(), 1.into());
            schema.insert("maxProperties".into(), 1.into());
            Map::new()
        }
    };
    for alternative in alternatives {
        for (name, mut field) in alternative["properties"].as_object().cloned().unwrap_or_default() {
            if let Some(description) = alternative.get("description") {
                field["description"] = description.clone();
            }
            fields.insert(name, field);
        }
    }
    schema.remove("unevaluatedProperties");
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), fields.into());
    schema.insert("additionalProperties".into(), false.into());
}
