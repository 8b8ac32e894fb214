//! The few figures that brant reads from the Prometheus `/metrics` of vLLM, SGLang or llama.cpp.

use std::collections::HashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Metrics {
    pub cache_tokens: Option<u64>,
    /// The cache's unit, if it is told.
    pub block_tokens: u64,
    /// The share of the cache that running requests hold, from 0 to 1.
    pub cache_in_use: f64,
    pub running: u64,
    pub waiting: u64,
    /// It changes whenever the server reads or writes a token.
    pub tokens_done: u64,
    /// Prompt tokens found in the cache since then.
    pub cache_hits: u64,
    /// What the GPU evicts is kept in a second tier, so the cache is larger than `cache_tokens`.
    pub is_offloaded: bool,
}

impl Metrics {
    /// `None` if the text has none of these figures. Those of data-parallel engines are added up.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut metrics, mut is_known, mut shares) = (Self::default(), false, HashMap::new());
        for line in text.lines() {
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
            // Each tensor-parallel rank of SGLang may report the same engine.
            if label(labels, "tp_rank").is_some_and(|rank| rank > 0) && label(labels, "dp_rank").is_none() {
                continue;
            }
            let mut add_cache = |tokens: Option<u64>| {
                metrics.cache_tokens = metrics.cache_tokens.into_iter().chain(tokens).reduce(u64::saturating_add);
            };
            match name {
                "vllm:cache_config_info" => {
                    add_cache(cache_tokens(labels));
                    metrics.block_tokens = label(labels, "block_size").unwrap_or(0);
                }
                "sglang:max_total_num_tokens" => add_cache(Some(value as u64).filter(|tokens| *tokens > 0)),
                "vllm:num_requests_running" | "sglang:num_running_reqs" | "llamacpp:requests_processing" => {
                    add(&mut metrics.running)
                }
                "vllm:num_requests_waiting" | "sglang:num_queue_reqs" | "llamacpp:requests_deferred" => {
                    add(&mut metrics.waiting)
                }
                // SGLang and llama.cpp count a reply's tokens only once it has ended, so other figures stand in.
                "vllm:prompt_tokens_total"
                | "vllm:generation_tokens_total"
                | "sglang:generation_tokens_total"
                | "sglang:num_used_tokens"
                | "llamacpp:n_decode_total" => add(&mut metrics.tokens_done),
                // vLLM asks a KV connector only if it has one.
                "vllm:external_prefix_cache_queries_total" | "sglang:hicache_host_total_tokens" => {
                    metrics.is_offloaded |= value > 0.0
                }
                "vllm:prefix_cache_hits_total" | "sglang:cached_tokens_total" => add(&mut metrics.cache_hits),
                "vllm:kv_cache_usage_perc" | "vllm:gpu_cache_usage_perc" | "sglang:token_usage" => {
                    shares.insert(labels, value.clamp(0.0, 1.0));
                }
                _ => continue,
            }
            is_known = true;
        }
        metrics.cache_in_use = shares.values().fold(0.0, |sum, share| sum + share) / shares.len().max(1) as f64;
        is_known.then_some(metrics)
    }
}

fn label(labels: &str, name: &str) -> Option<u64> {
    let value = |label: &str| label.trim().strip_prefix(name)?.strip_prefix('=')?.trim_matches('"').parse().ok();
    labels.split([',', '{']).find_map(value)
}

fn cache_tokens(labels: &str) -> Option<u64> {
    let label = |name| label(labels, name);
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
                block_tokens: 16,
                cache_in_use: 0.5,
                running: 0,
                waiting: 2,
                tokens_done: 1005,
                cache_hits: 0,
                is_offloaded: false,
            })
        );
        assert_eq!(Metrics::parse("litellm_requests_total 5"), None);
    }

    #[test]
    fn a_second_tier_is_noticed() {
        let is_offloaded = |text| Metrics::parse(text).unwrap().is_offloaded;
        assert!(is_offloaded(r#"vllm:external_prefix_cache_queries_total{engine="0"} 9.0"#));
        assert!(is_offloaded(r#"sglang:hicache_host_total_tokens{tp_rank="0"} 500000"#));
        assert!(!is_offloaded(include_str!("../../tests/fixtures/replies/vllm-0.35.0/metrics.body")));
    }

    #[test]
    fn engines_are_added_up_on_every_server() {
        let read = |text| Metrics::parse(text).map(|it| (it.cache_tokens, it.cache_in_use, it.running)).unwrap();
        let vllm = r#"vllm:cache_config_info{engine="0",kv_cache_size_tokens="100"} 1
vllm:cache_config_info{engine="1",kv_cache_size_tokens="100"} 1
vllm:kv_cache_usage_perc{engine="0"} 0.5
vllm:kv_cache_usage_perc{engine="1"} 0"#;
        assert_eq!(read(vllm), (Some(200), 0.25, 0));
        let sglang = r#"sglang:max_total_num_tokens{tp_rank="0"} 100
sglang:max_total_num_tokens{tp_rank="1"} 100
sglang:token_usage{tp_rank="0"} 0.5
sglang:num_running_reqs{tp_rank="0"} 3"#;
        assert_eq!(read(sglang), (Some(100), 0.5, 3));
        assert_eq!(read("llamacpp:requests_processing 2"), (None, 0.0, 2));
    }
}
