//! The few figures that brant reads from vLLM's Prometheus `/metrics`.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Metrics {
    pub cache_tokens: Option<u64>,
    /// The share of the cache that running requests hold, from 0 to 1.
    pub cache_in_use: f64,
    pub running: u64,
    pub waiting: u64,
    /// Tokens read and written since the server started.
    pub tokens_done: u64,
    /// Prompt tokens found in the cache since then.
    pub cache_hits: u64,
}

impl Metrics {
    /// `None` if the text has none of vLLM's figures.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut metrics, mut is_vllm) = (Self::default(), false);
        for line in text.lines().filter_map(|line| line.strip_prefix("vllm:")) {
            let (name, rest) = line.split_at(line.find(['{', ' ']).unwrap_or(line.len()));
            let (labels, sample) = rest.rsplit_once('}').unwrap_or(("", rest));
            let Some(value) = sample
                .split_whitespace()
                .next()
                .and_then(|value| value.parse::<f64>().ok())
                .filter(|value| value.is_finite())
            else {
                continue;
            };
            let add = |total: &mut u64| *total = total.saturating_add(value as u64);
            match name {
                "num_requests_running" => add(&mut metrics.running),
                "num_requests_waiting" => add(&mut metrics.waiting),
                "prompt_tokens_total" | "generation_tokens_total" => add(&mut metrics.tokens_done),
                "prefix_cache_hits_total" => add(&mut metrics.cache_hits),
                "kv_cache_usage_perc" | "gpu_cache_usage_perc" => {
                    metrics.cache_in_use = value.clamp(metrics.cache_in_use, 1.0)
                }
                "cache_config_info" => metrics.cache_tokens = cache_tokens(labels),
                _ => continue,
            }
            is_vllm = true;
        }
        is_vllm.then_some(metrics)
    }
}

fn cache_tokens(labels: &str) -> Option<u64> {
    let label = |name: &str| {
        labels
            .split([',', '{'])
            .find_map(|label| label.trim().strip_prefix(name)?.strip_prefix('=')?.trim_matches('"').parse::<u64>().ok())
    };
    label("kv_cache_size_tokens")
        .or_else(|| label("num_gpu_blocks")?.checked_mul(label("block_size")?))
        .filter(|tokens| *tokens > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_and_old_servers_are_read_and_others_are_not() {
        let captured = Metrics::parse(include_str!("../../tests/fixtures/replies/vllm-0.35.0/metrics.body")).unwrap();
        assert_eq!((captured.cache_tokens, captured.running), (Some(32768), 0));
        let old = "vllm:cache_config_info{mamba_block_size=\"9\",block_size=\"16\",num_gpu_blocks=\"10\"} 1.0\nvllm:gpu_cache_usage_perc 0.5\n\
            vllm:num_requests_waiting{model=\"a b\"} 2.0\nvllm:prompt_tokens_total 1e3\nvllm:generation_tokens_total 5";
        assert_eq!(
            Metrics::parse(old),
            Some(Metrics {
                cache_tokens: Some(160),
                cache_in_use: 0.5,
                running: 0,
                waiting: 2,
                tokens_done: 1005,
                cache_hits: 0
            })
        );
        assert_eq!(Metrics::parse("llamacpp:prompt_tokens_total 5"), None);
    }
}
