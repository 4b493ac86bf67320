//! `catalog`: what the cloud can ask for, for people, programs and the docs.

use std::io::{Write, stdout};
use std::path::PathBuf;

use a1_bridge::Catalog;
use a1_bridge::catalog::Capability;
use a1_cloud::{Rules, Surroundings, Vocabulary};
use a1_sim::Home;
use serde::Serialize;
use serde_json::{Value, json};

use crate::files;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  a1-bridge catalog\n  a1-bridge catalog --catalog examples/catalogs/site.toml --json"
)]
pub struct Args {
    /// A site catalog, laid over the built-in one
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    /// Print JSON, with every property
    #[arg(long)]
    json: bool,
    /// Print the tables of docs/capabilities.md
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print the JSON Schema of a planner's answer, and a description of the robot for its prompt
    #[arg(long, conflicts_with_all = ["json", "markdown"])]
    planner_schema: bool,
    /// With --planner-schema: take the rooms from this home, not from the default one
    #[arg(long, value_name = "FILE", requires = "planner_schema")]
    home: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let catalog = files::load_catalog(args.catalog.as_deref())?;
    if args.planner_schema {
        let home = Home::load_or_default(args.home.as_deref())?;
        let rules = Rules { runs_cloud_steps: true, ..Rules::default() };
        let robot = Surroundings {
            rooms: Some(files::rooms_of(&home)),
            ..Surroundings::new("", catalog, rules)
        };
        return Ok(writeln!(stdout(), "{:#}", json!(Vocabulary::of(&robot)))?);
    }
    let lines = match (args.json, args.markdown) {
        (true, _) => vec![format!("{:#}", as_json(&catalog))],
        (_, true) => as_markdown(&catalog),
        _ => as_text(&catalog),
    };
    Ok(writeln!(stdout(), "{}", lines.join("\n"))?)
}

/// An enum's name as the catalog spells it.
fn spelled(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

fn hidden_methods(catalog: &Catalog) -> Vec<&str> {
    let is_unused = |name: &&str| catalog.capabilities().all(|it| it.method != *name);
    catalog.methods().map(|(name, _)| name).filter(is_unused).collect()
}

fn by_module(catalog: &Catalog) -> Vec<(&str, Vec<&Capability>)> {
    let mut modules: Vec<_> = catalog.methods().map(|(_, it)| it.module.as_str()).collect();
    modules.sort_unstable();
    modules.dedup();
    let is_in = |module: &str, it: &Capability| {
        catalog.methods().any(|(name, method)| name == it.method && method.module == module)
    };
    let grouped = modules.into_iter().map(|module| {
        (
            module,
            catalog
                .capabilities()
                .map(|it| &**it)
                .filter(|it| is_in(module, it))
                .collect::<Vec<_>>(),
        )
    });
    grouped.filter(|(_, capabilities)| !capabilities.is_empty()).collect()
}

fn as_json(catalog: &Catalog) -> Value {
    let capability = |it: &Capability| {
        let mut entry = json!(it);
        entry["cancellable"] = catalog.is_cancellable(it).into();
        entry["pausable"] = catalog.is_pausable(it).into();
        entry
    };
    json!({
        "capabilities": catalog.capabilities().map(|it| capability(it)).collect::<Value>(),
        "methods": catalog.methods().map(|(name, it)| (name, json!(it))).collect::<Value>(),
        "not_exposed": hidden_methods(catalog),
        "tokens": catalog.tokens().map(|(name, it)| (name, json!({"capability": it.capability, "params": it.params}))).collect::<Value>(),
        "settings": catalog.settings().map(|(key, it)| (key, json!(it))).collect::<Value>(),
        "context": catalog.context_fields().map(|(source, field, kind)| (format!("{source}.{field}"), json!(kind))).collect::<Value>(),
    })
}

fn as_text(catalog: &Catalog) -> Vec<String> {
    let mut lines = Vec::new();
    for (module, capabilities) in by_module(catalog) {
        lines.push(module.to_owned());
        for it in capabilities {
            let params: Vec<_> = it
                .params
                .iter()
                .map(|(name, spec)| if spec.required { name.clone() } else { format!("[{name}]") })
                .collect();
            let line = format!(
                "  {:28}{:32}{:15}{}",
                it.name,
                it.device_method,
                spelled(it.effect),
                params.join(" ")
            );
            lines.push(line.trim_end().to_owned());
        }
    }
    let tokens: Vec<_> =
        catalog.tokens().map(|(name, it)| format!("<{name}> {}", it.capability)).collect();
    lines.push(format!("\ntokens: {}", tokens.join(", ")));
    lines.push(format!("not exposed: {}", hidden_methods(catalog).join(", ")));
    lines.push(format!(
        "{} capabilities over {} methods",
        catalog.capabilities().count(),
        catalog.methods().count()
    ));
    lines
}

fn code<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn as_markdown(catalog: &Catalog) -> Vec<String> {
    let mut lines = vec![
        "# Capabilities\n".to_owned(),
        "Generated by `a1-bridge catalog --markdown`. Parameters in bold are required. Parameter and result".to_owned(),
        "names are assumed, and a [site catalog](catalog.md) can change them.".to_owned(),
    ];
    for (module, capabilities) in by_module(catalog) {
        lines.push(format!("\n## {module}\n\n| Capability | Method | Effect | Parameters | Results | Time-out |\n|---|---|---|---|---|---|"));
        for it in capabilities {
            let params = it.params.iter().map(|(name, spec)| {
                if spec.required {
                    format!("**`{name}`**: {spec}")
                } else {
                    format!("`{name}`: {spec}")
                }
            });
            let fixed = it.fixed.iter().map(|(name, value)| format!("{name}={value}"));
            let traits = [
                (catalog.is_cancellable(it), "cancellable"),
                (catalog.is_pausable(it), "pausable"),
                (it.safety_stop, "safety stop"),
            ];
            let traits =
                traits.into_iter().filter(|(has, _)| *has).map(|(_, name)| name.to_owned());
            lines.push(format!(
                "| {} | {} | {} | {} | {} | {} s |",
                code([&it.name].into_iter().chain(&it.aliases)),
                code([it.device_method.clone()].into_iter().chain(fixed)),
                [spelled(it.effect)].into_iter().chain(traits).collect::<Vec<_>>().join(", "),
                params.collect::<Vec<_>>().join("<br>"),
                code(&it.results),
                it.timeout_ms / 1000,
            ));
        }
    }
    lines.push(format!(
        "\n## Not exposed\n\nThese are internal to the robot, and answer `NOT_EXPOSED`: {}.",
        code(hidden_methods(catalog))
    ));
    lines.push("\n## Tokens\n\n| Token | Capability |\n|---|---|".to_owned());
    lines.extend(catalog.tokens().map(|(name, it)| format!("| `{name}` | `{}` |", it.capability)));
    lines.push("\n## Settings\n\n| Key | Value |\n|---|---|".to_owned());
    lines.extend(catalog.settings().map(|(key, spec)| format!("| `{key}` | {spec} |")));
    let paths = catalog
        .context_fields()
        .filter(|(source, ..)| *source != "settings")
        .map(|(source, field, _)| format!("{source}.{field}"));
    lines.push(format!("\n## Context\n\n{}, and `settings.KEY` for each setting.", code(paths)));
    lines
}
