//! A task's typed result: JSON that fits the task's schema.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::text::clip;
use crate::model::{Code, Failure, Result};

/// Every request carries the schema, and every report of the task its output.
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_COMPLAINT_BYTES: usize = 1500;
const NAME: &str = "urn:brant:output";

pub fn validate_schema(schema: &Value) -> Result<()> {
    let is_short = schema.to_string().len() <= MAX_SCHEMA_BYTES;
    let compiled = if is_short { compile(schema).map(drop) } else { Err("it is over 64 KiB".to_owned()) };
    compiled.map_err(|why| {
        Failure::new(Code::InvalidInput, format!("the output schema can't be used: {why}"))
            .hint("Give a JSON Schema that refers to no other file.")
    })
}

/// The JSON of an answer: the whole of it, or its last fenced block. An error follows the words "the answer".
pub fn read(answer: &str, schema: &Value) -> Result<Value, String> {
    if answer.len() > MAX_OUTPUT_BYTES {
        return Err("is over 1 MiB.".to_owned());
    }
    let fenced = || {
        let before_last_fence = answer.rsplit_once("\n```")?.0;
        let block = before_last_fence.rsplit_once("\n```").or(before_last_fence.split_once("```"))?.1;
        Some(block.split_once('\n')?.1)
    };
    let value = serde_json::from_str(answer).or_else(|error| fenced().map_or(Err(error), serde_json::from_str));
    let value = value.map_err(|error| format!("is not JSON: {error}."))?;
    fit(&value, schema).map(|()| value)
}

pub fn fit(value: &Value, schema: &Value) -> Result<(), String> {
    let (schemas, root) = compile(schema)?;
    schemas.validate(value, root).map_err(|error| {
        let causes: Vec<_> = error.causes.iter().map(ToString::to_string).collect();
        format!("doesn't fit the schema: {}", clip(&causes.join("; "), MAX_COMPLAINT_BYTES))
    })
}

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), String> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // The usual loader would follow a `$ref` to any file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let explain = |error| clip(&format!("{error:#}"), MAX_COMPLAINT_BYTES).into_owned();
    compiler.add_resource(NAME, schema.clone()).map_err(explain)?;
    let root = compiler.compile(NAME, &mut schemas).map_err(explain)?;
    Ok((schemas, root))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_read_bare_or_fenced_and_held_to_its_schema() {
        let schema = json!({"type": "object", "required": ["n"], "properties": {"n": {"$ref": "#/$defs/n"}},
            "$defs": {"n": {"type": "integer"}}});
        for answer in [r#" {"n": 1} "#, "```json\n{\"n\": 1}\n```", "See\n```sh\nls\n```\nand\n```\n{\"n\": 1}\n```\n"]
        {
            assert_eq!(read(answer, &schema), Ok(json!({"n": 1})), "{answer}");
        }
        assert_eq!(
            read(r#"{"n": "1"}"#, &schema).unwrap_err(),
            "doesn't fit the schema: at '/n': want integer, but got string"
        );
        assert!(read("Done.", &schema).unwrap_err().starts_with("is not JSON"));
    }

    #[test]
    fn a_schema_must_be_valid_and_reaches_no_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let elsewhere = json!({"$ref": format!("file://{}", file.path().display())});
        assert!([json!({"type": "word"}), json!(7), elsewhere].iter().all(|schema| validate_schema(schema).is_err()));
    }
}
