//! `brant trace` and `brant stats`.

use std::path::Path;

use brant::{Code, Failure, Phase, PhaseKind, Result, Stats, Timeline};

use super::context::{Context, Exit};
use super::output::{self, first_line, indent, table, tokens};
use super::report;

/// With more steps than this, a plan is drawn as one row for each task.
const MOST_STEPS: usize = 200;
const LABEL_WIDTH: usize = 36;
const MARKS: [(PhaseKind, char, &str); 9] = [
    (PhaseKind::Queue, '·', "queue"),
    (PhaseKind::Retry, '!', "retries"),
    (PhaseKind::FirstToken, '░', "first token"),
    (PhaseKind::Decode, '█', "decoding"),
    (PhaseKind::Chat, '?', "no reply yet"),
    (PhaseKind::Compact, '≈', "compacting"),
    (PhaseKind::Tool, '▒', "tools"),
    (PhaseKind::Check, '▓', "checks"),
    (PhaseKind::Landing, '─', "waiting to land"),
];

pub async fn trace(context: &Context, id: &str, export: Option<&Path>) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let timeline = orchestrator.timeline(id).await?;
    let document = orchestrator.export(&timeline);
    if let Some(file) = export {
        std::fs::write(context.dir.join(file), format!("{document:#}\n")).map_err(|error| {
            Failure::new(Code::InvalidInput, format!("{} can't be written: {error}", file.display()))
                .hint("Give --export a file in a folder that exists.")
        })?;
        output::say(&format!("Wrote {}. In Jaeger's UI, open it under Search > Upload.", file.display()));
    }
    let columns = console::Term::stdout().size_checked().map_or(120, |(_, columns)| usize::from(columns));
    context.out.result(&document, |_| waterfall(&timeline, columns.saturating_sub(LABEL_WIDTH + 42).clamp(20, 100)));
    Ok(Exit::Success)
}

pub async fn send(context: &Context, id: &str) -> Result<Exit> {
    let sent = context.orchestrator().await?.send_trace(id).await?;
    context
        .out
        .result(&sent, |sent| format!("Sent {} spans to {}, as trace {}.", sent.spans, sent.endpoint, sent.trace_id));
    Ok(Exit::Success)
}

fn waterfall(Timeline { trace_id, phases, .. }: &Timeline, width: usize) -> String {
    let Some(root) = phases.first() else { return String::new() };
    let mut parts = vec![Vec::new(); phases.len()];
    phases
        .iter()
        .enumerate()
        .for_each(|(index, phase)| phase.parent.into_iter().for_each(|parent| parts[parent].push(index)));
    let is_step = |phase: &&Phase| matches!(phase.kind, PhaseKind::Chat | PhaseKind::Tool);
    let is_brief = root.kind == PhaseKind::Plan && phases.iter().filter(is_step).count() > MOST_STEPS;

    let (mut rows, mut to_draw) = (Vec::new(), vec![(0, 0)]);
    while let Some((index, depth)) = to_draw.pop() {
        let phase = &phases[index];
        let label = format!("{}{}", "  ".repeat(depth), first_line(&label(phase), LABEL_WIDTH - 2 * depth));
        rows.push([
            label,
            format!("{:>8}", time(phase.seconds())),
            bar(root, &leaves(phases, &parts, index), width),
            remark(phase),
        ]);
        if phase.kind == PhaseKind::Plan || (phase.kind == PhaseKind::Task && !is_brief) {
            let mut inside = parts[index].clone();
            inside.retain(|part| phases[*part].kind != PhaseKind::Queue || phases[*part].seconds() >= 0.05);
            inside.sort_by_key(|part| phases[*part].start_ms);
            to_draw.extend(inside.into_iter().rev().map(|part| (part, depth + 1)));
        }
    }
    let drawn = |mark: char| rows.iter().any(|row| row[2].contains(mark));
    let legend = MARKS.iter().filter(|(_, mark, _)| drawn(*mark)).map(|(_, mark, meaning)| format!("{mark} {meaning}"));
    let more = if is_brief { "\n`brant trace` with a task's id shows its steps." } else { "" };
    format!("{}, trace {trace_id}\n\n{}\n\n{}{more}", root.id, table(&rows), legend.collect::<Vec<_>>().join("  "))
}

/// The phases under one that have no parts of their own.
fn leaves<'a>(phases: &'a [Phase], parts: &[Vec<usize>], index: usize) -> Vec<&'a Phase> {
    match &parts[index][..] {
        [] => vec![&phases[index]],
        inside => inside.iter().flat_map(|part| leaves(phases, parts, *part)).collect(),
    }
}

/// Each cell shows the kind that took most of it, and work before waiting.
fn bar(root: &Phase, leaves: &[&Phase], width: usize) -> String {
    let scale = width as f64 / root.end_ms.saturating_sub(root.start_ms).max(1) as f64;
    let place = |at_ms: u64| (at_ms.saturating_sub(root.start_ms) as f64 * scale).min(width as f64 - 1e-3);
    let mut shares = vec![[0.0; MARKS.len()]; width];
    for leaf in leaves {
        let Some(kind) = MARKS.iter().position(|(kind, ..)| *kind == leaf.kind) else { continue };
        let (from, to) = (place(leaf.start_ms), place(leaf.end_ms));
        let weight =
            if matches!(leaf.kind, PhaseKind::Queue | PhaseKind::Landing) && leaves.len() > 4 { 0.01 } else { 1.0 };
        for (cell, share) in shares.iter_mut().enumerate().take(to as usize + 1).skip(from as usize) {
            share[kind] += weight * (to.min(cell as f64 + 1.0) - from.max(cell as f64)).max(1e-6);
        }
    }
    let mark = |share: &[f64; MARKS.len()]| {
        let most = share.iter().zip(MARKS).filter(|(share, _)| **share > 0.0).max_by(|a, b| a.0.total_cmp(b.0));
        most.map_or(' ', |(_, (_, mark, _))| mark)
    };
    format!("│{}│", shares.iter().map(mark).collect::<String>())
}

fn label(phase: &Phase) -> String {
    match phase.kind {
        PhaseKind::Task if phase.parent.is_none() && ["prompt", "run"].contains(&&*phase.name) => phase.detail.clone(),
        PhaseKind::Task => phase.name.clone(),
        PhaseKind::Tool => format!("{} {}", phase.name, phase.detail),
        PhaseKind::Chat if let Some(turn) = phase.turn => format!("chat, turn {turn}"),
        kind => format!("{} {}", kind.as_str(), phase.detail),
    }
}

fn remark(phase: &Phase) -> String {
    match (&phase.error, phase.usage) {
        (Some(code), _) => format!("✗ {code}"),
        _ if phase.is_open => "running".to_owned(),
        (_, Some(usage)) => {
            let cached = usage.cached_tokens * 100 / usage.input_tokens.max(1);
            format!("{} in, {cached}% cached, {} out", tokens(usage.input_tokens), tokens(usage.output_tokens))
        }
        _ => String::new(),
    }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..600.0 => format!("{seconds:.1} s"),
        _ => format!("{:.0} min", seconds / 60.0),
    }
}

pub async fn stats(context: &Context, id: Option<&str>, all: bool) -> Result<Exit> {
    let orchestrator = context.orchestrator().await?;
    let stats = match id {
        Some(id) => orchestrator.stats_of(id).await?,
        None => orchestrator.stats((!all).then_some(&context.dir)).await?,
    };
    context.out.result(&stats, describe);
    Ok(Exit::Success)
}

fn describe(stats: &Stats) -> String {
    if stats.tasks.is_empty() {
        return "No work yet. `brant run` or `brant plan` starts some.".to_owned();
    }
    let tasks: Vec<_> = stats.tasks.iter().map(|(status, number)| format!("{number} {status}")).collect();
    let mut lines = vec![format!("Tasks: {}.", tasks.join(", "))];
    lines.extend(report::usage(stats.usage));
    lines.extend(stats.cache_hit_rate.map(|rate| format!("Cache hit rate: {:.0}% of prompt tokens.", rate * 100.0)));
    let rates = [
        (stats.prefill_tokens_per_sec, "Reading a prompt"),
        (stats.decode_tokens_per_sec, "Writing a reply"),
        (stats.output_tokens_per_sec, "Writing, all replies together"),
    ];
    lines.extend(rates.iter().filter_map(|(rate, what)| Some(format!("{what}: {:.0} tokens a second.", (*rate)?))));
    let total = stats.seconds.values().sum::<f64>().max(f64::MIN_POSITIVE);
    let row = |(kind, _, meaning): &(PhaseKind, char, &str)| {
        let seconds = *stats.seconds.get(kind)?;
        Some([(*meaning).to_owned(), format!("{:>9}", time(seconds)), format!("{:>3.0}%", seconds * 100.0 / total)])
    };
    let rows: Vec<_> = MARKS.iter().filter_map(row).collect();
    format!("{}\n\nTime, summed over tasks:\n{}", lines.join("\n"), indent(&table(&rows)))
}
