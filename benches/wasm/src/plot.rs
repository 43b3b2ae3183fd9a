//! Plots each engine's compile speed against the speed of its code, both relative to Cranelift, as SVG.

use crate::engine::Engine;
use crate::measure::Results;
use crate::report::{COMPILE_SPEED_TARGET, RUN_TIME_TARGET};
use crate::svg::{document, line, text};

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 25.0;
const TOP: f64 = 25.0;
const BOTTOM: f64 = HEIGHT - 60.0;
/// Between a label and what it labels.
const GAP: f64 = 12.0;
const CODE_SPEED_STEP: f64 = 0.2;
const STYLE: &str = "circle { fill: #567 } .Ripcord { fill: #c30 }
.target { fill: #2a52 } text.target { fill: #173; text-anchor: end }";

struct Point {
    engine: Engine,
    compile_speed: f64,
    code_speed: f64,
}

/// A logarithmic axis of compile speed, and a linear one of code speed that starts at zero.
struct Axes {
    /// The first and last powers of two.
    octaves: (i32, i32),
    code_speed_steps: u32,
}

impl Axes {
    /// Holds the points and the target, with room for labels.
    fn around(points: &[Point]) -> Self {
        const MARGIN: f64 = 0.5;
        let speeds =
            points.iter().map(|point| point.compile_speed).chain([2.0 * COMPILE_SPEED_TARGET]);
        let octaves = speeds.map(f64::log2);
        let first = (octaves.clone().fold(0.0, f64::min) - MARGIN).floor();
        let last = (octaves.fold(0.0, f64::max) + MARGIN).ceil();
        let best = points.iter().map(|point| point.code_speed).fold(1.0, f64::max);
        let code_speed_steps = (best / CODE_SPEED_STEP + MARGIN).ceil() as u32;
        Self { octaves: (first as i32, last as i32), code_speed_steps }
    }

    fn x(&self, compile_speed: f64) -> f64 {
        let (first, last) = self.octaves;
        LEFT + (RIGHT - LEFT) * (compile_speed.log2() - f64::from(first)) / f64::from(last - first)
    }

    fn y(&self, code_speed: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * code_speed / (CODE_SPEED_STEP * f64::from(self.code_speed_steps))
    }

    fn draw(&self, svg: &mut Vec<String>) {
        for speed in (self.octaves.0..=self.octaves.1).map(|octave| 2f64.powi(octave)) {
            let x = self.x(speed);
            svg.push(line((x, TOP), (x, BOTTOM), ""));
            svg.push(text(x, BOTTOM + GAP, "", &format!("{speed}x")));
        }
        for speed in (0..=self.code_speed_steps).map(|step| f64::from(step) * CODE_SPEED_STEP) {
            let y = self.y(speed);
            svg.push(line((LEFT, y), (RIGHT, y), ""));
            svg.push(text(LEFT - 1.5 * GAP, y, "", &format!("{speed:.1}")));
        }
        let (across, up) = ((LEFT + RIGHT) / 2.0, (TOP + BOTTOM) / 2.0);
        svg.push(text(across, HEIGHT - 2.0 * GAP, "", "compile speed against Cranelift"));
        let turned = "transform='rotate(-90)'";
        svg.push(text(-up, 1.5 * GAP, turned, "speed of the code against Cranelift's"));
    }
}

/// Draws the engines that have both speeds, if any has.
pub(crate) fn draw(results: &Results) -> Option<String> {
    let point = |engine| {
        let compile_speed = results.nanoseconds_per_operator.mean_ratio(engine)?.recip();
        let code_speed = results.run_milliseconds.mean_ratio(engine)?.recip();
        (compile_speed * code_speed).is_normal().then_some(Point {
            engine,
            compile_speed,
            code_speed,
        })
    };
    let points: Vec<_> = results.run_milliseconds.engines().into_iter().filter_map(point).collect();
    let axes = Axes::around(&points);
    let (left, bottom) = (axes.x(COMPILE_SPEED_TARGET), axes.y(RUN_TIME_TARGET.recip()));
    let mut svg = vec![
        format!("<path class='target' d='M{left:.1} {TOP}V{bottom:.1}H{RIGHT}V{TOP}Z'/>"),
        text(RIGHT - GAP, TOP + GAP, "class='target'", "Ripcord's target"),
    ];
    axes.draw(&mut svg);
    for &Point { engine, compile_speed, code_speed } in &points {
        let (x, y) = (axes.x(compile_speed), axes.y(code_speed));
        svg.push(format!("<circle class='{engine}' cx='{x:.1}' cy='{y:.1}' r='5'/>"));
        // TurboFan lies close to Cranelift, so their labels point away from each other.
        let other = if engine == Engine::Cranelift { Engine::TurboFan } else { Engine::Cranelift };
        let is_above =
            points.iter().all(|point| point.engine != other || point.code_speed <= code_speed);
        let offset = if is_above { -GAP } else { 1.5 * GAP };
        svg.push(text(x, y + offset, &format!("class='{engine}'"), &engine.to_string()));
    }
    (!points.is_empty()).then(|| document(WIDTH, HEIGHT, STYLE, &svg))
}
