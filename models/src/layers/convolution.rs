use candle_core::Tensor;
use watchpost_kernels::pixels::Size;
use watchpost_kernels::{Cpu, Input, Window};

use super::{Linear, Loader, op};
use crate::Result;
use crate::pack::Form;

/// A row of channels for each pixel.
#[derive(Clone)]
pub struct FeatureMap {
    pub rows: Tensor,
    pub size: Size,
}

impl FeatureMap {
    pub fn max_pool(&self, cpu: &Cpu, side: usize, stride: usize) -> Result<Self> {
        let window = Window { image: self.size, side, stride };
        let rows = op::map("max pool", &self.rows, self.rows.dim(1)?, |rows| cpu.max_pool(window, rows))?;
        Ok(Self { rows, size: window.places() })
    }
}

/// A convolution with the batch norm that follows it folded in.
pub struct Convolution {
    linear: Linear,
    side: usize,
    stride: usize,
}

impl Convolution {
    /// `names` are those of the convolution and of its norm. `channels` are those in and out.
    pub fn new(
        loader: &mut Loader,
        names: [&str; 2],
        channels: [usize; 2],
        side: usize,
        stride: usize,
    ) -> Result<Self> {
        let ([convolution, norm], [channels, outputs]) = (names, channels);
        let (inputs, form) = (channels * side * side, Form::Convolution { side, norm: loader.name(norm) });
        let weights = loader.stack(form, &[(convolution, outputs)], "weight", inputs)?;
        let bias = loader.stack(Form::NormBias { norm: loader.name(norm) }, &[(norm, outputs)], "bias", 1)?;
        Ok(Self { linear: Linear::of(weights, Some(bias), outputs, inputs), side, stride })
    }

    pub fn then_relu(self) -> Self {
        Self { linear: self.linear.then_relu(), ..self }
    }

    pub fn forward(&self, cpu: &Cpu, input: &FeatureMap) -> Result<FeatureMap> {
        let window = Window { image: input.size, side: self.side, stride: self.stride };
        let mut layer = self.linear.kernel()?;
        layer.input = Input::Windows(window);
        let rows = op::map("convolution", &input.rows, layer.width(), |rows| cpu.linear(&layer, rows))?;
        Ok(FeatureMap { rows, size: window.places() })
    }

    /// Adds the output of a one-pixel convolution to `residual`, in place.
    pub fn add_to(&self, cpu: &Cpu, input: &FeatureMap, residual: &FeatureMap) -> Result<()> {
        self.linear.add_to(cpu, &input.rows, &residual.rows)
    }
}
