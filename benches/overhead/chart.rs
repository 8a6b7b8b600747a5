//! Draws each kernel's executed instructions, relative to its plain build.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::figures::{Suite, Variant};

const SERIES: [(Variant, &str, RGBColor); 2] = [
    (Variant::Checked, "hipsan", RGBColor(0, 114, 178)),
    (Variant::Asan, "ROCm's ASan", RGBColor(230, 159, 0)),
];

pub(crate) fn draw(suite: &Suite, path: &Path) -> Result<()> {
    // Rows count from the bottom.
    let mut kernels: Vec<_> = suite.launched().collect();
    kernels.reverse();
    let ratios = |variant| {
        let rows = kernels.iter().zip(0..);
        rows.filter_map(move |((program, plain), row)| {
            let own = program.twin(plain, variant)?.per_wave()?;
            Some((own / plain.per_wave()?, row))
        })
    };
    let all = SERIES.iter().flat_map(|series| ratios(series.0));
    let most = all.map(|(ratio, _)| ratio).fold(2.0, f64::max);

    let rows = kernels.len() as i32;
    let canvas = SVGBackend::new(path, (760, 70 + 24 * rows as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&canvas)
        .margin(10)
        .x_label_area_size(40)
        .y_label_area_size(130)
        .build_cartesian_2d((1.0..most * 1.5).log_scale(), -1..rows)?;
    let label = |&row: &i32| {
        let kernel = usize::try_from(row).ok().and_then(|row| kernels.get(row));
        kernel.map_or(String::new(), |(program, plain)| {
            program.label(plain).replace('`', "")
        })
    };
    chart
        .configure_mesh()
        .label_style(("sans-serif", 15))
        .x_desc(format!(
            "Executed instructions on {}, plain = 1",
            suite.arch
        ))
        .x_labels(5)
        .x_max_light_lines(6)
        .x_label_formatter(&|ratio| format!("{ratio:.0}"))
        .y_labels(kernels.len() + 2)
        .y_label_formatter(&label)
        .draw()?;
    for (variant, name, colour) in SERIES {
        let dot = move |at| Circle::new(at, 5, colour.filled());
        chart
            .draw_series(ratios(variant).map(dot))?
            .label(name)
            .legend(move |(x, y)| Circle::new((x + 10, y), 5, colour.filled()));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(canvas.present()?)
}
