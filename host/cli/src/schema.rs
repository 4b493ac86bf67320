//! `schema`: the JSON Schemas of both protocols, from the types that read and write them.

use std::io::{Write, stdout};

use a1_bridge::contract::{
    CallArgs, CloudMessage, DeviceEvent, DeviceInfo, Fields, Plan, TaskReport, Upstream,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, schema_for};
use serde_json::Value;

use crate::schema_style::{drop_unused, loosen, name_variants};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  a1-bridge schema bridge-to-cloud")]
pub struct Args {
    /// Who sends the messages to whom
    direction: Direction,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Direction {
    CloudToBridge,
    BridgeToCloud,
    BridgeToDevice,
    DeviceToBridge,
}

/// A message from the cloud.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum FromCloud {
    Typed(CloudMessage),
    #[schemars(schema_with = "lambda_response")]
    LambdaResponse(Box<Plan>),
}

fn lambda_response(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "title": "UntypedPlan",
        "description": "A plan with no `type`, as a Lambda function returns it.",
        "allOf": [generator.subschema_for::<Plan>()],
        "required": ["device_task_requests"],
        "not": {"required": ["type"]},
    })
}

/// A call to the TaskManager.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct CallLine {
    /// Its reply echoes this.
    id: u64,
    #[serde(flatten)]
    call: CallArgs,
}

/// One line from DeviceAgent: a reply (`id` with `ok` or `error`), an `event` or a `context`.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct DeviceLine {
    /// The call that this answers.
    id: Option<u64>,
    /// The call's answer.
    ok: Option<Value>,
    /// The call was refused and did nothing.
    error: Option<CallError>,
    /// Something happened to a task.
    event: Option<DeviceEvent>,
    /// The planning context changed.
    context: Option<Fields>,
}

/// A refusal.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct CallError {
    reason_code: Option<String>,
    reason_params: Option<Fields>,
}

/// The answer to `listTasks`.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct TaskList {
    /// Running and recent tasks, other apps' included.
    tasks: Vec<TaskReport>,
}

fn device_line() -> Schema {
    let mut generator = SchemaGenerator::default();
    // The shapes of `ok` depend on the call, so they are given as definitions.
    generator.subschema_for::<(TaskReport, TaskList, DeviceInfo)>();
    let mut schema = generator.into_root_schema_for::<DeviceLine>();
    let forms = [&["id", "ok"][..], &["id", "error"], &["event"], &["context"]];
    schema.insert(
        "anyOf".to_owned(),
        forms.iter().map(|keys| serde_json::json!({"required": keys})).collect(),
    );
    schema
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut schema = Value::from(match args.direction {
        Direction::CloudToBridge => schema_for!(FromCloud),
        Direction::BridgeToCloud => schema_for!(Upstream),
        Direction::BridgeToDevice => schema_for!(CallLine),
        Direction::DeviceToBridge => device_line(),
    });
    match args.direction {
        Direction::CloudToBridge => {
            name_variants(&mut schema, "/$defs/CloudMessage/oneOf", "type");
            drop_unused(&mut schema);
            loosen(&mut schema);
        }
        Direction::BridgeToCloud => {
            name_variants(&mut schema, "/oneOf", "type");
            drop_unused(&mut schema);
        }
        Direction::BridgeToDevice | Direction::DeviceToBridge => {}
    }
    Ok(writeln!(stdout(), "{schema:#}")?)
}
