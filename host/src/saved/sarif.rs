//! A merged report as SARIF 2.1.0, for code scanning services and editors.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::render::renderer;
use super::{Bug, Report};
use crate::escape;
use crate::origin::{first_user_frame, library_call, without_dots};
use crate::{Finding, Frame, Role};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT_ID: &str = "SRCROOT";
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

impl Report {
    /// Files below `source_root`, an absolute path, are named relative to it.
    pub fn sarif(&self, source_root: &Path) -> String {
        let kinds = self.bugs.iter().map(|bug| bug.finding.kind.to_string());
        let rules = BTreeSet::from_iter(kinds)
            .into_iter()
            .map(|kind| json!({"id": kind, "shortDescription": {"text": kind.replace('-', " ")}}));
        let results = self.bugs.iter().map(|bug| result(bug, source_root));
        let log = json!({
            "$schema": SCHEMA,
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {
                    "name": "hipsan",
                    "semanticVersion": env!("CARGO_PKG_VERSION"),
                    "rules": Value::from_iter(rules),
                }},
                "originalUriBaseIds": {ROOT_ID: {"uri": uri(&source_root.join(""))}},
                "invocations": [self.invocation(source_root)],
                "results": Value::from_iter(results),
            }],
        });
        escape::json(&format!("{log:#}\n"))
    }

    /// All that says what may have been missed.
    fn invocation(&self, source_root: &Path) -> Value {
        let summary = renderer(source_root, false).summary(&self.summary());
        let note = |level, text: &str| json!({"level": level, "message": message(text)});
        let failures = self.failures();
        let is_successful = failures.is_empty() && !self.is_cut_off;
        let failures = failures.iter().map(|text| note("error", text));
        let damage = self.warnings.iter().map(|text| note("warning", text));
        let coverage = summary.lines().map(|line| {
            let is_warning = line.starts_with("WARNING");
            note(if is_warning { "warning" } else { "note" }, line)
        });
        json!({
            "executionSuccessful": is_successful,
            "toolExecutionNotifications": Value::from_iter(failures.chain(damage).chain(coverage)),
        })
    }
}

fn result(bug: &Bug, root: &Path) -> Value {
    let finding = &bug.finding;
    let text = bug.text(&renderer(root, false));
    let mut result = json!({
        "ruleId": finding.kind,
        "level": "error",
        "message": message(text.trim_start_matches("ERROR: hipsan: ").trim_end()),
        "occurrenceCount": bug.count.clamp(1, i32::MAX as u64),
        "properties": {"ranks": bug.ranks, "processes": bug.processes},
    });
    let place = library_call(finding).or(users_frame(&finding.stack));
    if let Some(frame) = place.or(users_frame(&finding.launched)) {
        result["locations"] = json!([location(frame, root)]);
    }
    let (mut stacks, mut related) = (Vec::new(), Vec::new());
    for (index, (label, stack)) in stacks_of(finding).into_iter().enumerate() {
        let Some(frame) = users_frame(stack) else {
            continue;
        };
        let frames = stack
            .iter()
            .map(|frame| json!({"location": location(frame, root)}));
        let stack = json!({"message": message(label), "frames": Value::from_iter(frames)});
        // The schema allows no two that are equal.
        if stacks.contains(&stack) {
            continue;
        }
        stacks.push(stack);
        if index > 0 {
            let mut location = location(frame, root);
            location["id"] = index.into();
            location["message"] = message(label);
            related.push(location);
        }
    }
    result["stacks"] = stacks.into();
    result["relatedLocations"] = related.into();
    result
}

/// The error's own comes first.
fn stacks_of(finding: &Finding) -> Vec<(&'static str, &[Frame])> {
    let mut stacks = vec![("The error", finding.stack.as_slice())];
    stacks.extend(finding.related.iter().map(|related| {
        let label = match related.role {
            Role::Conflict => "The other access of the race",
            Role::Origin => "The uninitialised value was read here",
            Role::Shuffle => "This shuffle read an idle lane",
            Role::Load => "This load was not waited for",
            Role::Barrier => "Other waves wait here",
            Role::Bypass => "A thread that left out the barrier went on here",
            Role::Spin => "Other waves spin here",
        };
        (label, related.stack.as_slice())
    }));
    let launches = finding.related.iter().map(|it| it.launched.as_slice());
    stacks.extend(launches.map(|stack| ("The other kernel was launched here", stack)));
    if let Some(object) = &finding.object {
        stacks.extend([
            ("Declared here", object.declared.as_slice()),
            ("Allocated here", &object.allocated),
            ("Freed here", &object.freed),
        ]);
    }
    stacks.push(("Launched here", &finding.launched));
    stacks
}

fn users_frame(stack: &[Frame]) -> Option<&Frame> {
    stack.get(first_user_frame(stack).unwrap_or(0))
}

fn location(frame: &Frame, root: &Path) -> Value {
    let mut location = json!({});
    if let Some(function) = &frame.function {
        location["logicalLocations"] =
            json!([{"fullyQualifiedName": function, "kind": "function"}]);
    }
    let Some(path) = frame.file.as_ref().or(frame.module.as_ref()) else {
        return location;
    };
    let path = without_dots(path);
    let physical = &mut location["physicalLocation"];
    physical["artifactLocation"] = match path.strip_prefix(root).unwrap_or(&path) {
        path if path.is_absolute() => json!({"uri": uri(path)}),
        path => json!({"uri": uri(path), "uriBaseId": ROOT_ID}),
    };
    if let (Some(_), Some(line @ 1..)) = (&frame.file, frame.line) {
        physical["region"]["startLine"] = line.into();
        if let Some(column @ 1..) = frame.column {
            physical["region"]["startColumn"] = column.into();
        }
    } else if let Some(offset) = frame.offset {
        physical["address"]["relativeAddress"] = offset.into();
    }
    location
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let path = percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_PATHS);
    format!("{scheme}{path}")
}

/// In SARIF's messages, braces make a placeholder and `[text](target)` a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}
