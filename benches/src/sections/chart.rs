//! The sweep as an SVG: one panel a graph, efficiency against task size on a logarithmic axis.

use crate::measure::Contestant;

pub struct Panel {
    pub title: &'static str,
    /// Each contestant's points: a task size in nanoseconds, and an efficiency.
    pub curves: [(Contestant, Vec<(f64, f64)>); 4],
}

/// A colour and a dash pattern for each curve, so that they differ without colour too.
const STYLES: [(&str, &str); 4] = [
    ("#0072b2", "none"),
    ("#d55e00", "7 3"),
    ("#009e73", "2 3"),
    ("#666666", "9 3 2 3"),
];
const TICKS: [(f64, &str); 4] = [
    (1e2, "100 ns"),
    (1e3, "1 µs"),
    (1e4, "10 µs"),
    (1e5, "100 µs"),
];

const LEFT: f64 = 60.0;
const TOP: f64 = 70.0;
const WIDTH: f64 = 240.0;
const HEIGHT: f64 = 240.0;
const GAP: f64 = 56.0;

pub fn svg(panels: &[Panel], workers: usize) -> String {
    let width = LEFT + panels.len() as f64 * (WIDTH + GAP) - GAP / 2.0;
    let height = TOP + HEIGHT + 86.0;
    let title = format!("Efficiency on {workers} workers: serial time ÷ (workers × time)");
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
        ),
        format!("<title>{title}</title>"),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        format!(
            r#"<g font-size="15">{}</g>"#,
            text(width / 2.0, 24.0, "middle", &title)
        ),
    ];
    for (index, panel) in panels.iter().enumerate() {
        lines.push(format!(
            r#"<g transform="translate({} {TOP})">"#,
            LEFT + index as f64 * (WIDTH + GAP)
        ));
        draw_axes(&mut lines, panel.title);
        // In reverse, so that the first curve is on top.
        for ((_, points), style) in panel.curves.iter().zip(STYLES).rev() {
            let points: Vec<_> = points
                .iter()
                .map(|&(size, share)| (x(size), y(share)))
                .collect();
            lines.push(polyline(&points, style, 2.0));
            let dot = |(x, y)| {
                format!(
                    r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5" fill="{}"/>"#,
                    style.0
                )
            };
            lines.extend(points.into_iter().map(dot));
        }
        lines.push("</g>".into());
    }
    for (index, ((who, _), style)) in panels[0].curves.iter().zip(STYLES).enumerate() {
        let (x, y) = (width / 2.0 - 260.0 + 135.0 * index as f64, height - 18.0);
        lines.push(polyline(&[(x, y), (x + 32.0, y)], style, 2.0));
        lines.push(text(x + 38.0, y + 4.0, "start", &who.to_string()));
    }
    lines.push("</svg>\n".into());
    lines.join("\n")
}

fn draw_axes(lines: &mut Vec<String>, title: &str) {
    lines.push(format!(
        r#"<g font-weight="bold">{}</g>"#,
        text(WIDTH / 2.0, -14.0, "middle", title)
    ));
    for percent in [0, 25, 50, 75, 90, 100] {
        let y = y(f64::from(percent) / 100.0);
        // The darker lines are the levels that the table reports.
        let colour = if matches!(percent, 50 | 90) {
            "#999999"
        } else {
            "#e2e2e2"
        };
        lines.push(polyline(&[(0.0, y), (WIDTH, y)], (colour, "none"), 1.0));
        lines.push(text(-7.0, y + 4.0, "end", &format!("{percent}%")));
    }
    for (size, label) in TICKS {
        lines.push(polyline(
            &[(x(size), 0.0), (x(size), HEIGHT)],
            ("#e2e2e2", "none"),
            1.0,
        ));
        lines.push(text(x(size), HEIGHT + 20.0, "middle", label));
    }
    lines.push(text(WIDTH / 2.0, HEIGHT + 40.0, "middle", "work per task"));
}

fn x(size: f64) -> f64 {
    let (least, most) = (TICKS[0].0, TICKS[TICKS.len() - 1].0);
    WIDTH * (size / least).log(most / least)
}

/// A disturbed serial round can put a point far over 100%. It is drawn just above the frame.
fn y(efficiency: f64) -> f64 {
    HEIGHT * (1.0 - efficiency.min(1.03))
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{words}</text>"#)
}

fn polyline(points: &[(f64, f64)], (colour, dashes): (&str, &str), width: f64) -> String {
    let points: Vec<_> = points
        .iter()
        .map(|(x, y)| format!("{x:.1},{y:.1}"))
        .collect();
    format!(
        r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"/>"#,
        points.join(" ")
    )
}
