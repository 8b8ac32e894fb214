//! What the types in a handler's signature say about its route.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::schemas::Schemas;

/// An argument or the result of a handler.
pub trait Describe {
    fn describe(_: &mut Operation) {}
}

impl<T> Describe for State<T> {}

impl Describe for HeaderMap {}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.answers_json::<T>(StatusCode::OK);
    }
}

impl<T: Describe, E: Describe> Describe for Result<T, E> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
        E::describe(operation);
    }
}

/// A handler whose arguments and result can all be described.
pub trait Signature<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! signature {
    ($($argument:ident),*) => {
        impl<F, Answer, $($argument: Describe),*> Signature<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> Answer,
            Answer: Future<Output: Describe>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                Answer::Output::describe(operation);
            }
        }
    };
}

signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);

/// One method of one path, in OpenAPI's form.
pub struct Operation<'a> {
    schemas: &'a mut Schemas,
    fields: Value,
    parameters: Vec<Value>,
}

impl<'a> Operation<'a> {
    pub(super) fn new(schemas: &'a mut Schemas, path: &str, name: &str, summary: &str) -> Self {
        let parameters = path
            .split('/')
            .filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}}))
            .collect();
        Self { schemas, fields: json!({"operationId": name, "summary": summary}), parameters }
    }

    pub fn takes_body<T: JsonSchema>(&mut self) {
        let schema = self.schemas.of_request::<T>();
        // An empty body counts as `{}`.
        let is_required = self.schemas.has_required_fields::<T>();
        self.fields["requestBody"] =
            json!({"required": is_required, "content": {"application/json": {"schema": schema}}});
    }

    /// Each field of `T` must be optional.
    pub fn takes_query<T: JsonSchema>(&mut self) {
        let fields = self.schemas.of_query::<T>();
        self.parameters
            .extend(fields.into_iter().map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})));
    }

    pub fn takes_header(&mut self, name: &str, description: &str) {
        self.parameters
            .push(json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}}));
    }

    pub fn answers_json<T: JsonSchema>(&mut self, status: StatusCode) {
        let schema = self.schemas.of_answer::<T>();
        let known = &mut self.content(status, "application/json")["schema"];
        *known = if known.is_null() { schema } else { json!({"anyOf": [known.take(), schema]}) };
    }

    pub fn answers_text(&mut self) {
        self.content(StatusCode::OK, "text/plain")["schema"] = json!({"type": "string"});
    }

    /// OpenAPI 3.1 has no words for the items of a stream, so the schema is that of one event.
    pub fn answers_events<T: JsonSchema, End: JsonSchema>(&mut self) {
        let holding =
            |data| json!({"properties": {"data": {"contentMediaType": "application/json", "contentSchema": data}}});
        self.content(StatusCode::OK, "text/event-stream")["schema"] = json!({
            "if": {"properties": {"event": {"const": "end"}}, "required": ["event"]},
            "then": holding(self.schemas.of_answer::<End>()),
            "else": holding(self.schemas.of_answer::<T>()),
        });
    }

    fn content(&mut self, status: StatusCode, media_type: &str) -> &mut Value {
        let response = &mut self.fields["responses"][status.as_str()];
        response["description"] = status.canonical_reason().into();
        &mut response["content"][media_type]
    }

    pub(super) fn finish(mut self) -> Value {
        self.fields["parameters"] = self.parameters.into();
        self.fields
    }
}
