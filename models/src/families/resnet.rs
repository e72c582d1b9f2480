//! ResNet-50 without its classifier.

use watchpost_kernels::Cpu;

use crate::Result;
use crate::layers::{Convolution, FeatureMap, Loader};

/// Blocks in each stage. Every stage after the first halves the size and doubles the channels.
const STAGES: [usize; 4] = [3, 4, 6, 3];
const STEM_CHANNELS: usize = 64;

struct Block {
    narrow: Convolution,
    mix: Convolution,
    widen: Convolution,
    shortcut: Option<Convolution>,
}

pub struct ResNet {
    stem: Convolution,
    blocks: Vec<Block>,
}

impl ResNet {
    pub const CHANNELS: usize = 2048;
    /// Pixels along each side of a feature.
    pub const STRIDE: usize = 32;

    pub fn new(loader: &mut Loader) -> Result<Self> {
        let stem = Convolution::new(loader, ["conv1", "bn1"], [3, STEM_CHANNELS], 7, 2)?.then_relu();
        let (mut blocks, mut channels) = (Vec::new(), STEM_CHANNELS);
        for (stage, index) in (0..).zip(STAGES).flat_map(|(stage, count)| (0..count).map(move |index| (stage, index))) {
            let loader = &mut loader.within(format_args!("layer{}.{index}", stage + 1));
            let (inner, stride) = (STEM_CHANNELS << stage, if stage > 0 && index == 0 { 2 } else { 1 });
            let mut layer = |names, channels, side, stride| Convolution::new(loader, names, channels, side, stride);
            blocks.push(Block {
                narrow: layer(["conv1", "bn1"], [channels, inner], 1, 1)?.then_relu(),
                mix: layer(["conv2", "bn2"], [inner, inner], 3, stride)?.then_relu(),
                widen: layer(["conv3", "bn3"], [inner, 4 * inner], 1, 1)?.then_relu(),
                shortcut: (index == 0)
                    .then(|| layer(["downsample.0", "downsample.1"], [channels, 4 * inner], 1, stride))
                    .transpose()?,
            });
            channels = 4 * inner;
        }
        Ok(Self { stem, blocks })
    }

    pub fn forward(&self, cpu: &Cpu, pixels: &FeatureMap) -> Result<FeatureMap> {
        let mut features = self.stem.forward(cpu, pixels)?.max_pool(cpu, 3, 2)?;
        for block in &self.blocks {
            let mixed = block.mix.forward(cpu, &block.narrow.forward(cpu, &features)?)?;
            if let Some(shortcut) = &block.shortcut {
                features = shortcut.forward(cpu, &features)?;
            }
            block.widen.add_to(cpu, &mixed, &features)?;
        }
        Ok(features)
    }
}
