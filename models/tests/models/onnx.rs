//! ONNX files with fixed outputs, one in each layout. Each holds a dog in the same box.

use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Levels, Size};
use watchpost_models::{Detector, Result};

use crate::engine::picture;

const SIDE: usize = 64;
/// Cells in the three grids of that input.
const CELLS: usize = 64 + 16 + 4;
const DOG: usize = 16;
/// In pixels: as a centre and a size, and as edges.
const CENTRED: [f32; 4] = [20.0, 12.0, 12.0, 16.0];
const EDGES: [f32; 4] = [14.0, 4.0, 26.0, 20.0];

struct Output(&'static str, Vec<usize>, Vec<f32>);

/// Filled with `rest`, but for some runs of values, each with its start and its step.
fn output(name: &'static str, shape: &[usize], rest: f32, runs: &[(usize, usize, &[f32])]) -> Output {
    let mut values = vec![rest; shape.iter().product()];
    for &(start, step, run) in runs {
        run.iter().enumerate().for_each(|(index, &value)| values[start + index * step] = value);
    }
    Output(name, shape.into(), values)
}

fn varint(value: usize) -> Vec<u8> {
    if value < 128 { vec![value as u8] } else { [vec![value as u8 | 128], varint(value >> 7)].concat() }
}

fn number(field: usize, value: usize) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn nested(field: usize, parts: &[Vec<u8>]) -> Vec<u8> {
    [varint(field << 3 | 2), varint(parts.concat().len()), parts.concat()].concat()
}

/// The protobuf of a model that takes a picture of the ONNX type `input`, and copies constants to its outputs.
fn model(input: usize, outputs: &[Output]) -> Vec<u8> {
    let text = |field, text: &str| nested(field, &[text.into()]);
    let value = |field, name, kind, shape: &[usize]| {
        let shape = nested(2, &shape.iter().map(|&length| nested(1, &[number(1, length)])).collect::<Vec<_>>());
        nested(field, &[text(1, name), nested(2, &[nested(1, &[number(1, kind), shape])])])
    };
    let mut graph = vec![value(11, "images", input, &[1, 3, SIDE, SIDE])];
    for Output(name, shape, values) in outputs {
        let (constant, lengths) =
            (format!("{name}.values"), shape.iter().flat_map(|&length| number(1, length)).collect());
        graph.push(nested(
            5,
            &[lengths, number(2, 1), text(8, &constant), nested(9, &[bytemuck::cast_slice(values).into()])],
        ));
        graph.extend([nested(1, &[text(1, &constant), text(2, name), text(4, "Identity")]), value(12, name, 1, shape)]);
    }
    [number(1, 8), nested(7, &graph), nested(8, &[number(2, 17)])].concat()
}

fn load(bytes: &[u8], labels: Option<&str>) -> Result<Detector> {
    let folder = tempfile::tempdir().unwrap();
    let [path, names] = ["model.onnx", "labels.txt"].map(|name| folder.path().join(name));
    std::fs::write(&path, bytes).and_then(|()| std::fs::write(&names, labels.unwrap_or_default())).unwrap();
    Detector::load_onnx(&path, labels.map(|_| &*names), Cpu::from_env().unwrap())
}

#[test]
fn every_layout_gives_the_same_dog() {
    let (relative, sure) = (CENTRED.map(|length| length / SIDE as f32), 9f32.ln());
    let boxes = |name| output(name, &[1, 5, 4], 0.0, &[(4, 1, &relative)]);
    // The cell in row 1 and column 2 of the finest grid.
    let (cell, grid) = (10, |name, side| output(name, &[1, 255, side, side], 0.0, &[]));
    for (layout, input, outputs) in [
        (
            "YOLOv9",
            1,
            vec![output("out", &[1, 84, CELLS], 0.0, &[(3, CELLS, &CENTRED), (3 + (4 + DOG) * CELLS, 1, &[0.9])])],
        ),
        (
            "YOLOv5",
            1,
            vec![output("out", &[1, 3 * CELLS, 85], 0.0, &[(85, 1, &CENTRED), (89, 1, &[0.9]), (90 + DOG, 1, &[1.0])])],
        ),
        (
            "YOLOX",
            1,
            vec![output(
                "out",
                &[1, CELLS, 85],
                0.0,
                &[(85 * cell, 1, &[0.5, 0.5, 1.5f32.ln(), 2f32.ln(), 0.9]), (85 * cell + 5 + DOG, 1, &[1.0])],
            )],
        ),
        (
            "YOLOv7",
            1,
            vec![
                output(
                    "a",
                    &[1, 255, 8, 8],
                    0.0,
                    &[(cell, 64, &[0.5, 0.5, 0.5, 0.5, 0.9]), (cell + (5 + DOG) * 64, 1, &[1.0])],
                ),
                grid("b", 4),
                grid("c", 2),
            ],
        ),
        ("YOLOv10", 1, vec![output("out", &[1, 300, 6], 0.0, &[(0, 1, &EDGES), (4, 1, &[0.9, DOG as f32])])]),
        ("YOLO-NAS", 2, vec![output("out", &[2, 7], -1.0, &[(1, 1, &EDGES), (5, 1, &[0.9, DOG as f32])])]),
        ("RF-DETR", 1, vec![boxes("dets"), output("labels", &[1, 5, 91], -20.0, &[(91 + 18, 1, &[sure])])]),
        (
            "DETR",
            1,
            vec![
                output("logits", &[1, 5, 92], -20.0, &[(91, 92, &[0.0; 5]), (92 + 18, 1, &[sure])]),
                boxes("pred_boxes"),
            ],
        ),
        (
            "D-FINE",
            1,
            vec![
                output("labels", &[1, 5], DOG as f32, &[]),
                output("boxes", &[1, 5, 4], 0.0, &[(0, 1, &EDGES)]),
                output("scores", &[1, 5], 0.0, &[(0, 1, &[0.9])]),
            ],
        ),
    ] {
        let detector = load(&model(input, &outputs), None).unwrap_or_else(|error| panic!("{layout}: {error}"));
        // Twice as wide as high, so the lower half of the input is padding.
        let (image, size) = (image::RgbImage::new(200, 100), Size { width: 200, height: 100 });
        let found = detector.detect(&picture(&image), size.into(), Levels::FULL, 320).unwrap();
        let [dog] = &found[..] else { panic!("{layout}: {found:?}") };
        let expected = [EDGES[0] / 64.0, EDGES[1] / 32.0, EDGES[2] / 64.0, EDGES[3] / 32.0];
        assert!(
            dog.edges.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4),
            "{layout}: {dog:?}"
        );
        assert!(
            matches!(dog.scores[..], [(label, score)] if detector.labels()[label] == "dog" && (score - 0.9).abs() < 1e-4),
            "{layout}: {dog:?}"
        );
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_refused_with_the_cause() {
    let custom = model(1, &[output("out", &[1, 6, CELLS], 0.0, &[])]);
    assert_eq!(load(&custom, Some("parcel\nfox")).unwrap().labels(), ["parcel", "fox"]);
    for (bytes, labels, cause) in [
        (&custom[..], None, "it has 2 classes; name just as many"),
        (&custom, Some("parcel"), "it has 2 classes"),
        (&model(1, &[output("out", &[1, 1000], 0.0, &[])]), None, "[[1, 1000]], which is no YOLO or DETR layout"),
        (&custom[..custom.len() / 2], None, "model.onnx cannot be used"),
        (b"", None, "model.onnx cannot be used"),
    ] {
        let message = load(bytes, labels).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
