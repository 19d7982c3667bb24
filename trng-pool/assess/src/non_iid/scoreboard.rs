//! What the four prediction estimators share: following the best subpredictor, and turning its
//! record into an estimate (6.3.7, steps 3 to 8).

use super::{Estimate, Estimator, bisect, upper_bound};

/// How a predictor fared on up to 64 samples, the earliest in bit 0. A sample in neither mask had
/// no prediction.
#[derive(Clone, Copy, Default)]
pub(super) struct Guesses {
    pub(super) right: u64,
    pub(super) wrong: u64,
}

/// Runs a predictor over `values`. Given each position and value, it says whether it had made a
/// guess and whether that was right, and learns the value.
pub(super) fn record(
    values: &[u8],
    mut predict: impl FnMut(usize, u8) -> (bool, bool),
) -> Vec<Guesses> {
    let mut rounds = Vec::with_capacity(values.len().div_ceil(64));
    for (round, chunk) in values.chunks(64).enumerate() {
        let (mut made, mut right) = (0u64, 0u64);
        for (&value, at) in chunk.iter().zip(64 * round..) {
            let guess = predict(at, value);
            made = 2 * made + u64::from(guess.0);
            right = 2 * right + u64::from(guess.1);
        }
        let [made, right] = [made, right].map(|mask| mask.reverse_bits() >> (64 - chunk.len()));
        rounds.push(Guesses {
            right: made & right,
            wrong: made & !right,
        });
    }
    rounds
}

/// Subpredictors' scores, and the record of always trusting the one in the lead.
pub(super) struct Scoreboard {
    scores: Vec<u32>,
    winner: usize,
    contenders: Vec<(usize, u32, Guesses)>,
    correct: u32,
    run: u32,
    longest_run: u32,
}

impl Scoreboard {
    pub(super) fn new(subpredictors: usize) -> Self {
        Self {
            scores: vec![0; subpredictors],
            winner: 0,
            contenders: Vec::new(),
            correct: 0,
            run: 0,
            longest_run: 0,
        }
    }

    /// Plays the next 64 samples, given each subpredictor's guesses.
    pub(super) fn play(&mut self, round: &[Guesses]) {
        // Only a subpredictor that can reach the leading score can take the lead, and after the
        // first few rounds that is seldom more than one.
        let mut best = self.scores[self.winner];
        self.contenders.clear();
        for (index, (score, guesses)) in self.scores.iter_mut().zip(round).enumerate() {
            let before = *score;
            *score += guesses.right.count_ones();
            if *score >= best && guesses.right != 0 {
                self.contenders.push((index, before, *guesses));
            }
        }
        let contested = self.contenders.iter().any(|rival| rival.0 != self.winner);
        for at in 0..64 {
            let trusted = round[self.winner];
            let right = (trusted.right >> at & 1) as u32;
            self.correct += right;
            self.run = (self.run + right) * (!trusted.wrong >> at & 1) as u32;
            self.longest_run = self.longest_run.max(self.run);
            if contested {
                for (index, score, guesses) in &mut self.contenders {
                    let right = (guesses.right >> at & 1) as u32;
                    *score += right;
                    // A tie goes to the later subpredictor.
                    if *score * right >= best.max(1) {
                        (self.winner, best) = (*index, *score);
                    }
                }
            }
        }
    }

    pub(super) fn estimate(
        &self,
        estimator: Estimator,
        trials: usize,
        alphabet: usize,
    ) -> Estimate {
        let (n, r) = (trials as f64, f64::from(self.longest_run + 1));
        let global = f64::from(self.correct) / n;
        let bound = match self.correct {
            0 => 1.0 - 0.01f64.powf(n.recip()),
            _ => upper_bound(global, trials),
        };
        let mut details = vec![
            ("C", f64::from(self.correct)),
            ("r", r),
            ("N", n),
            ("P_global", global),
            ("P_global'", bound),
        ];
        let mut p = bound.max((alphabet as f64).recip());
        let run_is_surprising = |p| ln_no_run(p, r, n) > 0.99f64.ln();
        if p < 1.0 && run_is_surprising(p) {
            p = bisect(p, run_is_surprising);
            details.push(("P_local", p));
        }
        Estimate::new(estimator, p, 1.0, &details)
    }
}

/// Plays every round of these subpredictors' records.
pub(super) fn compete(records: &[Vec<Guesses>]) -> Scoreboard {
    let mut board = Scoreboard::new(records.len());
    let mut round = Vec::new();
    for index in 0..records[0].len() {
        round.clear();
        round.extend(records.iter().map(|record| record[index]));
        board.play(&round);
    }
    board
}

/// The logarithm of Feller's probability that `n` trials hold no run of `r` successes.
///
/// It works on x - 1, which is too small to survive being added to one. Where runs are all but
/// certain the result can be NaN, which compares as false, as it should.
fn ln_no_run(p: f64, r: f64, n: f64) -> f64 {
    let q = 1.0 - p;
    let scale = q * p.powf(r);
    let excess = (0..65).fold(0.0f64, |excess, _| {
        scale * ((r + 1.0) * excess.ln_1p()).exp()
    });
    (-p * excess / q).ln_1p() - (-r * excess).ln_1p() - (n + 1.0) * excess.ln_1p()
}
