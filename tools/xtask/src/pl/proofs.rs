//! Proofs by induction, with Yosys, yosys-smtbmc and an SMT solver. `docs/internals/assurance.md` says what they
//! leave out.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::synthesis::sources;
use crate::shell;

/// The length of the induction.
const DEPTH: &str = "4";
/// How many cycles a planted fault has in which to show.
const REACH: &str = "16";

struct Proof {
    top: &'static str,
    dirs: &'static [&'static str],
    claim: Claim,
    /// A file's name, some of its text, and what replaces that.
    faults: &'static [(&'static str, &'static str, &'static str)],
}

enum Claim {
    /// The assertions under `FORMAL` hold, whatever these modules put out.
    Protocol { free: &'static str },
    /// Two copies of the core that differ only in their secrets agree in the read data, and in every
    /// flip-flop that can ever reach it. These Yosys commands say what is secret, and what is public.
    Secrecy { setup: &'static str },
}

const GCM: &[&str] = &["common", "formal", "gcm"];
const MLKEM: &[&str] = &["common", "formal", "mlkem"];

const PROOFS: &[Proof] = &[
    Proof {
        top: "pq_trng",
        dirs: &["common", "formal", "trng", "ring/ultrascale", "ring/lint"],
        claim: Claim::Protocol {
            free: "*pq_trng_channel* *pq_trng_fifo*",
        },
        faults: &[
            (
                "pq_axil_slave.sv",
                "end else if (s_axi_rready) begin",
                "end else begin",
            ),
            (
                "pq_axil_slave.sv",
                "!s_axi_awready && !s_axi_bvalid",
                "!s_axi_awready",
            ),
        ],
    },
    Proof {
        top: "pq_gcm",
        dirs: GCM,
        claim: Claim::Protocol {
            free: "pq_gcm_packet pq_gcm_keys",
        },
        faults: &[(
            "pq_axis_skid.sv",
            "if (out_ready_i || !out_valid_o)",
            "if (in_ready_o)",
        )],
    },
    Proof {
        top: "pq_mlkem",
        dirs: MLKEM,
        claim: Claim::Protocol {
            free: "*_arithmetic *_sponge *_decoder *_matrix *pq_mlkem_store* *_profile *_schedule",
        },
        faults: &[(
            "pq_mlkem.sv",
            "m_axis_tready && m_axis_tlast;",
            "!m_axis_tready;",
        )],
    },
    Proof {
        top: "pq_gcm_with_secrets",
        dirs: GCM,
        claim: Claim::Secrecy { setup: "" },
        faults: &[(
            "pq_gcm_keys.sv",
            "writing || |dirty_q;",
            "writing || word_valid_i && word_i[0];",
        )],
    },
    Proof {
        top: "pq_mlkem",
        dirs: MLKEM,
        // Public are the verdict of a key's check, and how many of the matrix's candidates are rejected.
        claim: Claim::Secrecy {
            setup: "cutpoint w:s_axis_tdata; expose -input w:engine.bad_key_o w:engine.matrix.closed_count",
        },
        faults: &[(
            "pq_mlkem_engine.sv",
            "[0] = receiver_write;",
            "[0] = receiver_write && s_tdata_i[0];",
        )],
    },
];

pub(crate) fn check() -> Result<()> {
    for proof in PROOFS {
        let (folder, name) = (tempfile::tempdir()?, proof.name());
        let folder = folder.path();
        proof.elaborate(folder, None)?;
        // `--presat` fails if the assumptions contradict each other.
        ensure!(
            proof.holds(folder, &["--presat", "-t", DEPTH])?,
            "{name} fails from reset"
        );
        ensure!(
            proof.holds(folder, &["-i", "-t", DEPTH])?,
            "{name} is not inductive"
        );
        for &fault in proof.faults {
            proof.elaborate(folder, Some(fault))?;
            ensure!(
                !proof.holds(folder, &["-t", REACH])?,
                "{name} survives {fault:?}"
            );
        }
        eprintln!("{name} is proved, and each planted fault has a counterexample");
    }
    Ok(())
}

impl Proof {
    fn name(&self) -> String {
        match self.claim {
            Claim::Protocol { .. } => format!("the protocol of {}", self.top),
            Claim::Secrecy { .. } => format!("the secrecy of {}", self.top),
        }
    }

    /// Writes `model.smt2`, from a copy of the sources.
    fn elaborate(&self, folder: &Path, fault: Option<(&str, &str, &str)>) -> Result<()> {
        let (mut files, mut is_planted) = (String::new(), false);
        for path in sources(self.dirs)? {
            let name = path.rsplit('/').next().unwrap_or_default();
            let mut text = fs::read_to_string(shell::root().join(&path))?;
            if let Some((_, old, new)) = fault.filter(|it| it.0 == name && text.contains(it.1)) {
                (text, is_planted) = (text.replace(old, new), true);
            }
            fs::write(folder.join(name), text)?;
            files += &format!(" {name}");
        }
        ensure!(is_planted == fault.is_some(), "{fault:?} no longer applies");
        let top = self.top;
        // An FPGA's flip-flops start as zeros.
        let script = match self.claim {
            Claim::Protocol { free } => format!(
                "read_verilog -sv -formal -defer {files}; hierarchy -top {top}; proc; cutpoint {free}; \
                 flatten; delete -output; opt -fast -keepdc; dffunmap; setundef -init -zero"
            ),
            // The copies start alike, so the step is all there is to prove: from any one state, they reach
            // one state. Flip-flops become shared inputs and compared outputs, and twin gates merge.
            Claim::Secrecy { setup } => format!(
                "read_verilog -sv -defer {files}; hierarchy -top {top}; proc; flatten; {setup}; \
                 setattr -unset keep; delete -output w:* w:s_axi_rdata %d; opt_clean; opt_expr; \
                 simplemap; opt_clean; memory -nordff; simplemap; splitnets -ports; rename -enumerate; \
                 opt_clean -purge; expose -dff -evert-dff; opt_clean; \
                 select -assert-none t:*DFF* t:*dff*; setundef -zero; copy {top} other; \
                 miter -equiv -flatten -make_assert {top} other pair; hierarchy -top pair; \
                 opt_merge; opt_clean"
            ),
        };
        let script = format!("{script}; select -assert-min 1 t:$assert; write_smt2 model.smt2");
        let mut yosys = shell::tool("yosys", "apt-get install yosys")?;
        shell::run(
            yosys
                .current_dir(folder)
                .args(["-q", "-w", "Replacing memory", "-p", &script]),
        )
    }

    fn holds(&self, folder: &Path, options: &[&str]) -> Result<bool> {
        // Z3 is the faster, but takes minutes to read a netlist of single gates.
        let solver = match self.claim {
            Claim::Protocol { .. } => "z3",
            Claim::Secrecy { .. } => "cvc5",
        };
        shell::tool(solver, "apt-get install cvc5 z3")?;
        let mut smtbmc = shell::tool("yosys-smtbmc", "apt-get install yosys")?;
        smtbmc
            .current_dir(folder)
            .args(["-s", solver, "--unroll", "--noprogress"]);
        let output = smtbmc.args(options).arg("model.smt2").output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let (passed, failed) = (
            text.contains("Status: PASSED"),
            text.contains("Status: FAILED"),
        );
        ensure!(passed != failed, "yosys-smtbmc gave no verdict: {output:?}");
        Ok(passed)
    }
}
