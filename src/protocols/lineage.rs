//! `.evo/lineage.json`, in Anser's format. Whatever others have put in it is kept.

use serde_json::{Map, Value, json};

use super::text::decode_document;
use crate::model::{Evolution, Id, Oid};

pub const PATH: &str = ".evo/lineage.json";
/// Anser refuses any other.
const VERSION: &str = "2026.1";
const ROOT: &str = "baseline";

pub struct Lineage {
    fields: Map<String, Value>,
    nodes: Vec<Value>,
}

impl Lineage {
    /// Either form. The error says what is wrong with the file.
    pub fn parse(bytes: Option<&[u8]>) -> Result<Self, String> {
        let Some(bytes) = bytes else { return Ok(Self { fields: Map::new(), nodes: Vec::new() }) };
        let mut fields: Map<_, _> =
            serde_json::from_str(&decode_document(bytes).unwrap_or_default()).map_err(|error| error.to_string())?;
        let has_ids = |items: &[Value], key: &str| items.iter().all(|item| item[key].is_string());
        let is_known_version = fields.get("version").is_none_or(|version| version == VERSION);
        match (fields.get("nodes").cloned(), fields.get("candidates").cloned()) {
            (Some(Value::Array(nodes)), _) if is_known_version && has_ids(&nodes, "id") => Ok(Self { fields, nodes }),
            (None, Some(Value::Array(old))) if has_ids(&old, "candidateId") => {
                fields.shift_remove("candidates");
                Ok(Self::from_old_form(fields, &old))
            }
            _ => Err(format!("it has neither the `nodes` of version {VERSION} nor `candidates`")),
        }
    }

    fn from_old_form(mut fields: Map<String, Value>, old: &[Value]) -> Self {
        let id_of = |commit: Option<&Value>| {
            let found = old
                .iter()
                .find(|other| commit.is_some_and(|commit| commit.is_string() && other["commitSha"] == *commit));
            found.map_or(ROOT.into(), |other| other["candidateId"].clone())
        };
        let convert = |candidate: &Value| {
            let status = match candidate["status"].as_str() {
                Some("ACCEPTED") => "accepted",
                Some("NEUTRAL_OR_REGRESSED") => "neutral",
                _ => "rejected",
            };
            let mut node = candidate.clone();
            node["id"] = candidate["candidateId"].clone();
            node["parentId"] = Some(id_of(candidate.get("parentCommit")))
                .filter(|parent| *parent != node["id"])
                .unwrap_or(ROOT.into());
            node["metrics"] = json!({"fitness": candidate["metricScore"], "status": status});
            node
        };
        let mut root = root_node(ROOT, &Value::Null, None);
        root["timestamp"] =
            old.first().map_or_else(|| "1970-01-01T00:00:00.000Z".into(), |first| first["timestamp"].clone());
        fields.insert("currentHeadId".into(), id_of(fields.get("bestCommit")));
        let has_root = old.iter().any(|candidate| candidate["candidateId"] == ROOT);
        Self { fields, nodes: (!has_root).then_some(root).into_iter().chain(old.iter().map(convert)).collect() }
    }

    /// Adds a run's nodes, or brings them up to date. A later run hangs under the head that it found.
    pub fn record(&mut self, run: &Id, base: &Oid, evolution: &Evolution, now: &str) {
        let is_first = self.nodes.first().is_none_or(|root| root["id"] == ROOT && root["run"] == run.as_str());
        let root = if is_first { ROOT } else { run };
        let known_parent = self.nodes.iter().find(|node| node["id"] == root).map(|node| &node["parentId"]);
        let mut nodes = vec![root_node(
            root,
            known_parent.or(self.fields.get("currentHeadId").filter(|_| !is_first)).unwrap_or(&Value::Null),
            evolution.baseline,
        )];
        (nodes[0]["commit"], nodes[0]["metric"]) = (json!(base), json!(evolution.metric));
        nodes.extend(evolution.candidates.iter().map(|candidate| {
            json!({
                "id": candidate.id,
                "parentId": candidate.parent.as_deref().unwrap_or(root),
                "hypothesis": candidate.hypothesis,
                "filesModified": candidate.files_changed,
                "metrics": {"fitness": candidate.fitness, "status": candidate.verdict},
                "commit": candidate.commit,
                "reason": candidate.reason,
            })
        }));
        for mut node in nodes {
            node["run"] = json!(run);
            match self.nodes.iter_mut().find(|known| known["id"] == node["id"]) {
                Some(known) => update(known, node),
                None => {
                    node["timestamp"] = now.into();
                    self.nodes.push(node);
                }
            }
        }
        let head = evolution.accepted().next_back().map_or(root, |best| &best.id);
        self.fields.insert("version".into(), VERSION.into());
        self.fields.entry("rootId").or_insert(ROOT.into());
        self.fields.extend([("currentHeadId".into(), head.into()), ("updatedAt".into(), now.into())]);
    }

    pub fn into_text(mut self) -> String {
        self.fields.insert("nodes".into(), self.nodes.into());
        format!("{:#}\n", Value::from(self.fields))
    }
}

fn root_node(id: &str, parent: &Value, fitness: Option<f64>) -> Value {
    json!({"id": id, "parentId": parent, "hypothesis": "starting point", "filesModified": [], "metrics": {"fitness": fitness, "status": "accepted"}})
}

fn update(known: &mut Value, new: Value) {
    match (known, new) {
        (Value::Object(known), Value::Object(new)) => {
            new.into_iter().for_each(|(key, value)| update(known.entry(key).or_insert(Value::Null), value))
        }
        (known, new) => *known = new,
    }
}
