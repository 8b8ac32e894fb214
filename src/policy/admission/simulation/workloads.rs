//! What the simulated agents do. Tokens and times are scaled down as in `benches/scheduling.py`.

/// A reply, the pause for its tools, and their results.
#[derive(Clone, Copy)]
pub struct Turn {
    pub written: u64,
    pub pause_secs: f64,
    pub added: u64,
}

pub type Workload = Vec<Vec<Turn>>;

const READ_A_FILE: Turn = Turn { written: 110, pause_secs: 0.15, added: 1422 };

pub fn long() -> Workload {
    vec![vec![READ_A_FILE; 16]; 12]
}

pub fn short() -> Workload {
    vec![vec![READ_A_FILE; 4]; 32]
}

pub fn mixed() -> Workload {
    [3, 4, 16, 5, 3, 10, 4, 18, 6, 3, 12, 4, 16, 5, 3, 8].map(|turns| vec![READ_A_FILE; turns]).into()
}

/// Sessions like recorded ones, in which most replies, pauses and results are small and a few are very large.
pub fn lifelike(thinking: u64) -> Workload {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut session = || {
        let turns = rng.usize(8..48).min(40);
        let mut skewed = |median: f64, most: f64| (median / 2.0 / rng.f64()).min(most);
        let turn = |_| Turn {
            written: thinking * skewed(65.0, 500.0) as u64,
            pause_secs: skewed(0.8, 5.5),
            added: skewed(100.0, 2500.0) as u64,
        };
        (0..turns).map(turn).collect()
    };
    (0..24).map(|_| session()).collect()
}
