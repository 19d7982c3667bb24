//! When each unit of the core works and when it waits, read from its registers.

use std::fmt::Write;
use std::ops::Range;

use pl_drivers::mlkem::{Activity, ParameterSet, Reply, Request, Unit};
use pl_sim::{Mode, Port};

use crate::{Case, Driver, Rig};

const BUSY: &str = "#1f6fb2";
const STALLED: &str = "#f3dcb0";
const CYCLES_PER_PIXEL: u16 = 5;
const LEFT: u16 = 90;
const PLOT_WIDTH: u16 = 720;
const ROW: usize = 16;
const PANEL: usize = 58 + ROW * Unit::ALL.len();

/// One operation, sampled every few cycles.
pub struct Trace {
    /// The operation's name.
    pub name: &'static str,
    /// Its length by the core's counter.
    pub cycles: u16,
    /// Each unit's busy and stall counters.
    pub counts: Vec<(Unit, u16, u16)>,
    samples: Vec<Activity>,
}

/// Traces key generation, encapsulation and decapsulation of the first seeded case.
pub fn record(set: ParameterSet) -> [Trace; 3] {
    let rig = Rig::new(Mode::Simple);
    let kem = &mut rig.driver().expect("the self-test passes");
    // As fast as the core's own port goes, for the finest picture.
    rig.bench.set_access_cycles(1);
    let case = Case::new(set, 0);
    let (keygen, key) = trace(
        &rig,
        kem,
        "KeyGen",
        Request::Generate(set, &case.seed),
        case.ek.len(),
    );
    let Reply::Key(key) = key else {
        panic!("KeyGen gave no key")
    };
    let encaps = Request::Encapsulate(set, &case.ek, &case.m);
    [
        keygen,
        trace(&rig, kem, "Encaps", encaps, case.c.len()).0,
        trace(&rig, kem, "Decaps", Request::Decapsulate(&key, &case.c), 0).0,
    ]
}

fn trace<'c>(
    rig: &Rig,
    kem: &mut Driver<'c>,
    name: &'static str,
    request: Request<'_, Port>,
    output_len: usize,
) -> (Trace, Reply<'c, Port>) {
    kem.submit(request).expect(name);
    let mut samples = vec![rig.core.activity()];
    // The cycle count stops with the operation, or at its own limit.
    loop {
        let sample = rig.core.activity();
        if samples
            .last()
            .is_some_and(|last| last.cycles() == sample.cycles())
        {
            break;
        }
        samples.push(sample);
    }
    let reply = kem.finish(&mut vec![0; output_len]).expect(name);
    let counts = |&unit| {
        (
            unit,
            rig.core.busy_cycles(unit),
            rig.core.stalled_cycles(unit),
        )
    };
    let trace = Trace {
        name,
        cycles: rig.core.activity().cycles(),
        counts: Unit::ALL.iter().map(counts).collect(),
        samples,
    };
    (trace, reply)
}

impl Trace {
    /// The spans of cycles over which the samples satisfy `test`.
    pub fn spans(&self, test: impl Fn(Activity) -> bool) -> Vec<Range<u16>> {
        let mut spans = Vec::<Range<u16>>::new();
        for pair in self.samples.windows(2).filter(|pair| test(pair[1])) {
            match spans.last_mut() {
                Some(span) if span.end == pair[0].cycles() => span.end = pair[1].cycles(),
                _ => spans.push(pair[0].cycles()..pair[1].cycles()),
            }
        }
        spans
    }
}

/// The picture in the manual: ML-KEM-768's three operations, as SVG.
pub fn picture() -> String {
    let mut svg = String::new();
    draw(&mut svg, &record(ParameterSet::MlKem768)).expect("a string takes any text");
    svg
}

fn draw(svg: &mut String, traces: &[Trace]) -> std::fmt::Result {
    let (busy_x, stalled_x) = (LEFT + PLOT_WIDTH + 40, LEFT + PLOT_WIDTH + 100);
    let (width, height) = (stalled_x + 10, PANEL * traces.len());
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}" font-family="sans-serif" font-size="11">
<title>When each unit of the ML-KEM core is busy or stalled</title>
<rect width="{width}" height="{height}" fill="white"/>"#
    )?;
    for (panel, trace) in traces.iter().enumerate() {
        let Trace { name, cycles, .. } = trace;
        writeln!(
            svg,
            r#"<g transform="translate(0 {})">
<text x="6" y="20" font-size="13" font-weight="bold">ML-KEM-768 {name}: {cycles} cycles</text>"#,
            panel * PANEL
        )?;
        for (x, colour, label) in [(busy_x, BUSY, "busy"), (stalled_x, STALLED, "stalled")] {
            writeln!(
                svg,
                r#"<text x="{x}" y="20" text-anchor="end">{label}</text><path d="M{x} 25h-34" stroke="{colour}" stroke-width="4"/>"#
            )?;
        }
        for tick in (0..=PLOT_WIDTH * CYCLES_PER_PIXEL).step_by(500) {
            let (x, bottom) = (LEFT + tick / CYCLES_PER_PIXEL, PANEL - 24);
            writeln!(
                svg,
                r##"<path d="M{x} 28V{bottom}" stroke="#ddd"/><text x="{x}" y="{}" text-anchor="middle">{tick}</text>"##,
                bottom + 12
            )?;
        }
        for (row, &(unit, busy, stalled)) in trace.counts.iter().enumerate() {
            let y = 42 + row * ROW;
            writeln!(
                svg,
                r#"<text x="6" y="{y}">{unit:?}</text><text x="{busy_x}" y="{y}" text-anchor="end">{busy}</text><text x="{stalled_x}" y="{y}" text-anchor="end">{stalled}</text>"#
            )?;
            bars(
                svg,
                y - 4,
                STALLED,
                &trace.spans(|now| now.is_stalled(unit)),
            )?;
            bars(svg, y - 4, BUSY, &trace.spans(|now| now.is_busy(unit)))?;
        }
        writeln!(svg, "</g>")?;
    }
    writeln!(svg, "</svg>")
}

fn bars(svg: &mut String, y: usize, colour: &str, spans: &[Range<u16>]) -> std::fmt::Result {
    let x = |cycle: u16| f64::from(LEFT) + f64::from(cycle) / f64::from(CYCLES_PER_PIXEL);
    write!(svg, r#"<path stroke="{colour}" stroke-width="12" d=""#)?;
    for span in spans {
        write!(svg, "M{:.1} {y}H{:.1}", x(span.start), x(span.end))?;
    }
    writeln!(svg, r#""/>"#)
}
