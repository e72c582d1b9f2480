//! How SmolVLM's reference processor cuts a picture into tiles.

use serde::Deserialize;
use watchpost_kernels::pixels::{Normalization, Rect, Size, View};

use super::Detail;

#[derive(Clone, Copy, Debug, Deserialize)]
struct Edge {
    longest_edge: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    size: Edge,
    max_image_size: Edge,
    image_mean: [f32; 3],
    image_std: [f32; 3],
}

pub struct Tiling {
    /// The grid's tiles, by row. Empty at low detail.
    pub grid: Vec<Vec<View>>,
    pub whole: View,
}

impl Config {
    pub fn fits(&self, tile: usize) -> bool {
        self.max_image_size.longest_edge == tile && (tile..=4096).contains(&self.size.longest_edge)
    }

    pub fn normalization(&self) -> Normalization {
        Normalization::new(self.image_mean, self.image_std)
    }

    pub fn tiling(&self, crop: Rect, detail: Detail) -> Tiling {
        let edge = self.max_image_size.longest_edge;
        let tile = Size { width: edge, height: edge };
        let scaled = rescale(crop.size(), |_| self.size.longest_edge, |short| short.next_multiple_of(2));
        let mut sizes = vec![scaled];
        let mut grid = Vec::new();
        if detail == Detail::High {
            let canvas =
                rescale(scaled, |long| long.next_multiple_of(edge), |short| short.next_multiple_of(edge).max(edge));
            sizes.push(canvas);
            if canvas != tile {
                let view = |x, y| View {
                    sizes: sizes.clone(),
                    window: Rect { x, y, width: edge, height: edge },
                    ..View::resized(crop, tile)
                };
                let row = |y| (0..canvas.width).step_by(edge).map(|x| view(x, y)).collect();
                grid = (0..canvas.height).step_by(edge).map(row).collect();
            }
        }
        sizes.push(tile);
        Tiling { grid, whole: View { sizes, ..View::resized(crop, tile) } }
    }
}

/// Sets the longer side, scales the shorter to match, and rounds that. The arithmetic is the reference's, step for
/// step, because one pixel more can mean another row of tiles.
fn rescale(size: Size, long: impl Fn(usize) -> usize, round: impl Fn(usize) -> usize) -> Size {
    let aspect = size.width as f64 / size.height as f64;
    if size.width >= size.height {
        let width = long(size.width);
        Size { width, height: round((width as f64 / aspect) as usize).max(1) }
    } else {
        let height = long(size.height);
        Size { width: round((height as f64 * aspect) as usize).max(1), height }
    }
}
