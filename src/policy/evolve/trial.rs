//! Decides whether a gain is beyond the noise, from runs of a candidate and its rival in turn.
//!
//! It is a one-sided t-test on the pairs' differences, so that drift cancels out. It looks after every
//! pair, and so each look gets only a tenth of the 5% chance of accepting a change that does nothing.

const LEAST_PAIRS: usize = 3;
const MOST_PAIRS: usize = 12;
/// Student's t for a one-sided 0.5%, from `LEAST_PAIRS` to `MOST_PAIRS`.
const CRITICAL: [f64; 10] = [9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169, 3.106];
const CONFIRMING_PAIRS: usize = 10;
/// Student's t for those, at a two-sided and a one-sided 5%.
const INTERVAL_T: f64 = 2.262;
const CONFIRMING_T: f64 = 1.833;

/// Each pair is the candidate's value and then its rival's.
pub struct Trial {
    pub pairs: Vec<(f64, f64)>,
    lower_is_better: bool,
    /// The rival's value, if every run so far has given the same.
    steady: Option<f64>,
}

impl Trial {
    pub fn new(lower_is_better: bool, steady: Option<f64>) -> Self {
        Self { pairs: Vec::new(), lower_is_better, steady }
    }

    /// Whether the candidate is better, or `None` if it takes another pair to tell.
    pub fn verdict(&self) -> Option<bool> {
        let (pairs, (gain, error)) = (self.pairs.len(), self.gain());
        match pairs {
            0 => None,
            _ if self.is_exact() && (gain <= 0.0 || pairs > 1) => Some(gain > 0.0),
            1..LEAST_PAIRS => None,
            _ if gain > CRITICAL[pairs - LEAST_PAIRS] * error => Some(true),
            MOST_PAIRS.. => Some(false),
            _ if gain <= 0.0 || (pairs >= MOST_PAIRS / 2 && gain < error) => Some(false),
            _ => None,
        }
    }

    /// Like [`Self::verdict`], on a fixed number of pairs, so that stopping at a lucky moment can't flatter the figure.
    pub fn confirmation(&self) -> Option<bool> {
        let (gain, error) = self.gain();
        (self.pairs.len() >= if self.is_exact() { 2 } else { CONFIRMING_PAIRS }).then_some(gain > CONFIRMING_T * error)
    }

    pub fn candidate(&self) -> f64 {
        mean_and_error(self.pairs.iter().map(|pair| pair.0)).0
    }

    pub fn rival(&self) -> f64 {
        mean_and_error(self.pairs.iter().map(|pair| pair.1)).0
    }

    /// The 95% interval of the candidate's mean, after a confirmation.
    pub fn interval(&self) -> [f64; 2] {
        let (mean, error) = mean_and_error(self.pairs.iter().map(|pair| pair.0));
        [mean - INTERVAL_T * error, mean + INTERVAL_T * error]
    }

    fn is_exact(&self) -> bool {
        self.pairs.iter().all(|&(own, rivals)| own == self.pairs[0].0 && Some(rivals) == self.steady)
    }

    fn gain(&self) -> (f64, f64) {
        mean_and_error(
            self.pairs.iter().map(|(own, rivals)| if self.lower_is_better { rivals - own } else { own - rivals }),
        )
    }
}

/// The mean, which for equal values is exactly that value, and its standard error.
pub fn mean_and_error(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0);
    for value in values {
        let step = value - mean;
        count += 1.0;
        mean += step / count;
        squares += step * (value - mean);
    }
    (mean, if count > 1.0 { (squares / (count - 1.0) / count).sqrt() } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRIALS: u32 = 4000;

    /// The share of candidates that is accepted, with normal noise of 5% on every run, and a drift with each pair.
    fn accepted(factor: f64, lower_is_better: bool, drift: f64) -> f64 {
        let mut rng = fastrand::Rng::with_seed(9);
        let mut noise =
            || 1.0 + 0.05 * (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
        let is_accepted = |_: &u32| {
            let mut trial = Trial::new(lower_is_better, None);
            while trial.verdict().is_none() {
                let level = 100.0 + drift * trial.pairs.len() as f64;
                trial.pairs.push((level * factor * noise(), level * noise()));
            }
            trial.verdict() == Some(true)
        };
        (0..TRIALS).filter(is_accepted).count() as f64 / f64::from(TRIALS)
    }

    #[test]
    fn noise_is_seldom_taken_for_a_gain_and_a_gain_is_seldom_missed() {
        for (lower_is_better, gain, drift) in [(false, 1.15, 0.0), (true, 0.85, 0.0), (false, 1.15, 5.0)] {
            let [idle, better, worse] = [1.0, gain, 2.0 - gain].map(|factor| accepted(factor, lower_is_better, drift));
            println!("no-op {idle}, better {better}, worse {worse}");
            assert!(idle <= 0.05 && better >= 0.9 && worse == 0.0, "{idle} {better} {worse}");
        }
    }

    #[test]
    fn an_exact_metric_takes_one_pair_to_refuse_and_two_to_accept() {
        let verdict = |pairs: &[(f64, f64)]| Trial { pairs: pairs.to_vec(), ..Trial::new(false, Some(-0.1)) }.verdict();
        assert_eq!(
            [verdict(&[(-0.1, -0.1)]), verdict(&[(0.0, -0.1)]), verdict(&[(0.0, -0.1); 2])],
            [Some(false), None, Some(true)]
        );
        assert_eq!(verdict(&[(0.0, -0.1), (0.3, -0.1)]), None);
    }
}
