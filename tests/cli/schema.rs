//! Holds records to docs/record.schema.json.

use std::sync::LazyLock;

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

/// The published schema allows fields that a later version may add. This one does not, so none goes undescribed.
fn close(schema: &mut Value) {
    if schema.get("properties").is_some() {
        schema["additionalProperties"] = false.into();
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(close),
        Value::Array(items) => items.iter_mut().for_each(close),
        _ => {}
    }
}

#[track_caller]
pub fn validate(record: &Value) {
    static SCHEMA: LazyLock<(SchemaIndex, Schemas)> = LazyLock::new(|| {
        let mut schema = serde_json::from_str(include_str!("../../docs/record.schema.json")).unwrap();
        close(&mut schema);
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.enable_format_assertions();
        compiler.add_resource("urn:record", schema).unwrap();
        (compiler.compile("urn:record", &mut schemas).unwrap(), schemas)
    });
    if let Err(error) = SCHEMA.1.validate(record, SCHEMA.0) {
        panic!("{error:#}\nin {record}");
    }
}
