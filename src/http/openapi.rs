//! Corrects the schemas that utoipa makes for generic types.

use serde_json::{Value, json};
use utoipa::openapi::OpenApi;

/// The OpenAPI document as it is served.
///
/// utoipa gives `Page<Device>` the name `Page_Device`, and copies the schema `Device` into it. Here each such copy
/// becomes a reference, so that a generated client has one named type for a device.
pub fn document(description: &OpenApi) -> Value {
    let mut document = json!(description);
    let originals = document["components"]["schemas"].clone();
    for (name, schema) in document["components"]["schemas"].as_object_mut().into_iter().flatten() {
        if let Some((_, argument)) = name.split_once('_')
            && let Some(original) = originals.get(argument)
        {
            replace(schema, original, &json!({"$ref": format!("#/components/schemas/{argument}")}));
        }
    }
    document
}

fn replace(value: &mut Value, old: &Value, new: &Value) {
    match value {
        _ if value == old => value.clone_from(new),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, old, new)),
        Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, old, new)),
        _ => {}
    }
}
