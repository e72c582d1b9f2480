//! The ways in which ONNX detectors write their boxes, told apart by the shapes of their outputs.

use watchpost_kernels::pixels::{Normalization, Size};

use super::Candidate;

/// Pixels along a cell of each of a YOLO's three grids.
const STRIDES: [usize; 3] = [8, 16, 32];
/// YOLOv7's box sizes for each grid, in pixels.
const ANCHORS: [[[f32; 2]; 3]; 3] = [
    [[12.0, 16.0], [19.0, 36.0], [40.0, 28.0]],
    [[36.0, 75.0], [76.0, 55.0], [72.0, 146.0]],
    [[142.0, 110.0], [192.0, 243.0], [459.0, 401.0]],
];

pub struct Output {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl Output {
    fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.shape.last().map_or(1, |&width| width.max(1)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scores {
    /// Over the classes and then no object.
    Softmax,
    Sigmoid,
}

pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

impl Scores {
    pub fn of(self, logits: &[f32]) -> impl Iterator<Item = (usize, f32)> {
        let peak = logits.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = logits.iter().map(|logit| (logit - peak).exp()).sum();
        let score =
            move |&logit: &f32| if self == Self::Softmax { (logit - peak).exp() / total } else { sigmoid(logit) };
        logits.iter().take(logits.len() - usize::from(self == Self::Softmax)).map(score).enumerate()
    }
}

/// The edges of a box with this centre and size.
pub fn around([x, y, width, height]: [f32; 4]) -> [f32; 4] {
    [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// YOLOv8, v9 and 11: a column for each cell, with a centre, a size and the scores.
    Columns { classes: usize },
    /// YOLOv5 and v7: a row for each anchor, with a centre, a size, an objectness and the scores.
    Anchors { classes: usize },
    /// The same before decoding, in an output for each grid.
    Grids { classes: usize },
    /// YOLOX: a row for each cell, with its box relative to the cell.
    Cells { classes: usize },
    /// YOLOv10, YOLO26, YOLO-NAS and others that choose their boxes: a row of edges, a score and a class for each.
    Chosen { edges: usize, score: usize, class: usize, bytes: bool },
    /// DETR, RF-DETR and RT-DETR: outputs of relative boxes and of logits.
    Queries { boxes: usize, classes: usize, scores: Scores, standardized: bool },
    /// D-FINE: outputs of classes, of edges and of scores.
    Lists,
}

fn grids(input: Size) -> impl Iterator<Item = (usize, Size)> {
    STRIDES.into_iter().map(move |stride| (stride, Size { width: input.width / stride, height: input.height / stride }))
}

impl Layout {
    /// `labels` counts the classes that are named. `bytes` says that the input is 8-bit.
    pub fn of(outputs: &[Output], input: Size, labels: Option<usize>, bytes: bool) -> Option<Self> {
        let cells: usize = grids(input).map(|(_, grid)| grid.area()).sum();
        let shapes: Vec<&[usize]> = outputs.iter().map(|output| &output.shape[..]).collect();
        Some(match shapes[..] {
            [&[1, fields @ (5..), count]] if count == cells => Self::Columns { classes: fields - 4 },
            [&[1, count, fields @ (6..)]] if count == 3 * cells => Self::Anchors { classes: fields - 5 },
            [&[1, count, fields @ (6..)]] if count == cells => Self::Cells { classes: fields - 5 },
            [&[1, _, 6]] => Self::Chosen { edges: 0, score: 4, class: 5, bytes },
            [&[_, 7]] if bytes => Self::Chosen { edges: 1, score: 5, class: 6, bytes },
            [&[_, 7]] => Self::Chosen { edges: 1, score: 6, class: 5, bytes },
            [&[1, fields @ (18..), _, _], _, _] if fields.is_multiple_of(3) => {
                let fits = |(shape, (_, grid)): (&&[usize], (_, Size))| **shape == [1, fields, grid.height, grid.width];
                shapes.iter().zip(grids(input)).all(fits).then_some(Self::Grids { classes: fields / 3 - 5 })?
            }
            [&[1, a], &[1, b, 4], &[1, c]] if a == b && b == c => Self::Lists,
            [&[1, a, first @ (1..)], &[1, b, second @ (1..)]] if a == b && (first == 4 || second == 4) => {
                let boxes = usize::from(first != 4 || (second == 4 && outputs[1].name.contains("box")));
                let (logits, rf_detr) = ([second, first][boxes], outputs[boxes].name == "dets");
                match !rf_detr && logits == labels.unwrap_or(91) + 1 {
                    true => Self::Queries { boxes, classes: logits - 1, scores: Scores::Softmax, standardized: true },
                    false => Self::Queries {
                        boxes,
                        classes: logits,
                        scores: Scores::Sigmoid,
                        standardized: rf_detr || logits == 91,
                    },
                }
            }
            _ => return None,
        })
    }

    /// None where the shapes do not tell.
    pub fn classes(self) -> Option<usize> {
        match self {
            Self::Columns { classes }
            | Self::Anchors { classes }
            | Self::Grids { classes }
            | Self::Cells { classes }
            | Self::Queries { classes, .. } => Some(classes),
            Self::Chosen { .. } | Self::Lists => None,
        }
    }

    /// How the family was trained to see pixels, and whether blue comes first.
    pub fn pixels(self) -> (Normalization, bool) {
        match self {
            Self::Cells { .. } | Self::Chosen { bytes: true, .. } => {
                (Normalization::new([0.0; 3], [1.0 / 255.0; 3]), true)
            }
            Self::Queries { standardized: true, .. } => {
                (Normalization::new([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), false)
            }
            _ => (Normalization::new([0.0; 3], [1.0; 3]), false),
        }
    }

    /// The boxes in `outputs`, which must have this layout, with their edges in pixels of the input.
    pub fn decode(self, outputs: &[Output], input: Size) -> Vec<Candidate> {
        let four = |values: &[f32]| [values[0], values[1], values[2], values[3]];
        let with_objectness =
            |place, row: &[f32]| Candidate::new(around(place), row[5..].iter().map(|score| score * row[4]).enumerate());
        let chosen =
            |edges, class: f32, score| Candidate::new(edges, (class >= 0.0).then_some((class as usize, score)));
        let column = |values: &[f32], count: usize, index: usize| -> Vec<f32> {
            values[index..].iter().step_by(count).copied().collect()
        };
        let first = &outputs[0];
        match self {
            Self::Columns { .. } => {
                let fields = (0..first.shape[2]).map(|cell| column(&first.values, first.shape[2], cell));
                fields
                    .filter_map(|row| Candidate::new(around(four(&row)), row[4..].iter().copied().enumerate()))
                    .collect()
            }
            Self::Anchors { .. } => first.rows().filter_map(|row| with_objectness(four(row), row)).collect(),
            Self::Cells { .. } => {
                let cells = grids(input).flat_map(|(stride, grid)| {
                    (0..grid.area()).map(move |cell| (stride, cell % grid.width, cell / grid.width))
                });
                let decode = |(row, (stride, x, y)): (&[f32], (usize, usize, usize))| {
                    let place = [row[0] + x as f32, row[1] + y as f32, row[2].exp(), row[3].exp()];
                    with_objectness(place.map(|length| length * stride as f32), row)
                };
                first.rows().zip(cells).filter_map(decode).collect()
            }
            Self::Grids { .. } => {
                let mut found = Vec::new();
                for ((output, (stride, grid)), anchors) in outputs.iter().zip(grids(input)).zip(ANCHORS) {
                    // Some exports stop before the sigmoid.
                    let raw = output.values.iter().any(|&value| value < 0.0);
                    let values: Vec<f32> =
                        output.values.iter().map(|&value| if raw { sigmoid(value) } else { value }).collect();
                    for (values, [width, height]) in values.chunks(values.len() / 3).zip(anchors) {
                        found.extend((0..grid.area()).filter_map(|cell| {
                            let row = column(values, grid.area(), cell);
                            let centre = |offset: f32, cell: usize| (2.0 * offset - 0.5 + cell as f32) * stride as f32;
                            let (x, y) = (centre(row[0], cell % grid.width), centre(row[1], cell / grid.width));
                            with_objectness([x, y, 4.0 * row[2].powi(2) * width, 4.0 * row[3].powi(2) * height], &row)
                        }));
                    }
                }
                found
            }
            Self::Chosen { edges, score, class, .. } => {
                first.rows().filter_map(|row| chosen(four(&row[edges..]), row[class], row[score])).collect()
            }
            Self::Queries { boxes, scores, .. } => {
                let (width, height) = (input.width as f32, input.height as f32);
                let decode = |(at, logits): (&[f32], _)| {
                    Candidate::new(
                        around([at[0] * width, at[1] * height, at[2] * width, at[3] * height]),
                        scores.of(logits),
                    )
                };
                outputs[boxes].rows().zip(outputs[1 - boxes].rows()).filter_map(decode).collect()
            }
            Self::Lists => {
                let rows = first.values.iter().zip(outputs[1].rows()).zip(&outputs[2].values);
                rows.filter_map(|((&class, edges), &score)| chosen(four(edges), class, score)).collect()
            }
        }
    }
}
