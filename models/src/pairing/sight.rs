//! A test of sight: reading numbers. Colours, shapes and words would not do, since a decoder can half guess those
//! from another release's encoder. It cannot keep eight digits in order, which the smallest real model does at 4 bits.

use crate::drawing::Drawing;
use crate::{Model, Question, Result};

/// Changes whenever a pair that failed might now pass.
pub const REVISION: u32 = 1;

const NUMBERS: [&str; 8] =
    ["47184025", "20537481", "83412750", "52703418", "73820514", "14057283", "35281704", "71348052"];
const MOST_MISREAD: usize = 3;
/// The quotation mark keeps a model from talking about the number instead.
const QUESTION: Question =
    Question { text: "What number is written in this image?", opening: "The number is \"", words: &[] };
/// Room for a sign or a separator beside each digit.
const ANSWER_TOKENS: usize = 17;

/// The strokes of a digit, as runs of points on a grid 4 wide and 6 high.
#[rustfmt::skip]
fn strokes(digit: u8) -> &'static [&'static [[i32; 2]]] {
    match digit {
        b'0' => &[&[[1, 0], [3, 0], [4, 1], [4, 5], [3, 6], [1, 6], [0, 5], [0, 1], [1, 0]]],
        b'1' => &[&[[1, 1], [2, 0], [2, 6]], &[[1, 6], [3, 6]]],
        b'2' => &[&[[0, 1], [1, 0], [3, 0], [4, 1], [4, 2], [0, 6], [4, 6]]],
        b'3' => &[&[[0, 1], [1, 0], [3, 0], [4, 1], [4, 2], [3, 3], [2, 3]], &[[3, 3], [4, 4], [4, 5], [3, 6], [1, 6], [0, 5]]],
        b'4' => &[&[[3, 6], [3, 0], [0, 4], [4, 4]]],
        b'5' => &[&[[4, 0], [0, 0], [0, 3], [3, 3], [4, 4], [4, 5], [3, 6], [0, 6]]],
        b'7' => &[&[[0, 0], [4, 0], [1, 6]]],
        b'8' => &[
            &[[1, 3], [0, 2], [0, 1], [1, 0], [3, 0], [4, 1], [4, 2], [3, 3]],
            &[[3, 3], [1, 3], [0, 4], [0, 5], [1, 6], [3, 6], [4, 5], [4, 4], [3, 3]],
        ],
        _ => &[],
    }
}

/// Whether a point lies in the ink of `number`, which is centred on zero.
fn inked(number: &str, x: i32, y: i32) -> bool {
    const GRID: i32 = 10;
    const PEN: i32 = 5;
    let (x, y) = (x + 3 * GRID * number.len() as i32, y + 3 * GRID);
    let Some(&digit) = number.as_bytes().get(x.div_euclid(6 * GRID) as usize) else { return false };
    let x = x % (6 * GRID) - GRID;
    strokes(digit).iter().flat_map(|stroke| stroke.windows(2)).any(|ends| {
        let [[from_x, from_y], [to_x, to_y]] = [ends[0], ends[1]].map(|end| end.map(|step| step * GRID));
        let (x, y, across, down) = (x - from_x, y - from_y, to_x - from_x, to_y - from_y);
        let length = across * across + down * down;
        let along = (x * across + y * down).clamp(0, length);
        (x - across * along / length).pow(2) + (y - down * along / length).pow(2) <= PEN * PEN
    })
}

/// How the model failed, if it did.
pub fn check_sight(model: &Model) -> Result<Option<String>> {
    let centred = |place: usize| place as i32 - Drawing::SIDE as i32 / 2;
    let mut misread = Vec::new();
    for number in NUMBERS {
        let drawing = Drawing::new(|x, y| if inked(number, centred(x), centred(y)) { [0; 3] } else { [255; 3] });
        let answer = model.finish_answer(&[drawing.image()], &QUESTION, ANSWER_TOKENS)?;
        tracing::debug!(number, answer, "sight");
        // A model may go on to say more numbers, but not longer ones.
        let plain = answer.replace([',', ' '], "");
        if plain.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty()) != Some(number) {
            misread.push(format!("{number} as {:?}", answer.trim()));
        }
    }
    Ok((misread.len() > MOST_MISREAD).then(|| {
        format!(
            "together they misread {} of {} numbers in plain pictures, such as {}",
            misread.len(),
            NUMBERS.len(),
            misread[0]
        )
    }))
}
