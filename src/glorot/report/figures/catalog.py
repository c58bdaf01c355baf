"""Every figure of the report, in reading order, with its caption."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from matplotlib.figure import Figure

from glorot.report.figures import curves, grid, illustrations, layers, searches
from glorot.report.run_index import RunIndex


class Section(Enum):
    """The part of the page that shows a figure."""

    STUDY = auto()  # compares whatever conditions were run
    PAPER_HEADLINE = auto()  # beside Table 1
    PAPER = auto()  # of interest only beside the paper
    LAYERS = auto()  # a figure of the paper that any data set or network size can have
    SEARCHES = auto()


@dataclass(frozen=True)
class FigureSpec:
    name: str  # of its files; "figure03" is the paper's Figure 3
    section: Section
    title: str
    plot: Callable[[RunIndex], Figure]  # raises NotApplicableError if it lacks runs
    caption: str
    paper_note: str = ""  # appended to the caption in a reproduction of the paper

    @property
    def numbered_title(self) -> str:
        number = self.name.removeprefix("figure")
        return f"Figure {int(number)}. {self.title}" if number.isdigit() else self.title


FIGURES = [
    FigureSpec(
        "figure11",
        Section.PAPER_HEADLINE,
        "Test error on Shapeset",
        curves.plot_shapeset_errors,
        "Lines are ours, each at the learning rate chosen on validation error, and bands span the "
        "seeds. Dots are read off the paper's figure. N is normalized initialization.",
    ),
    FigureSpec(
        "figure01",
        Section.PAPER,
        "Shapeset-3×2",
        illustrations.plot_samples,
        "The task is to name the one or two shapes in an image. These are drawn at 64×64, as in "
        "the paper, and the network's inputs are 32×32.",
    ),
    FigureSpec(
        "figure02",
        Section.LAYERS,
        "Sigmoid activations during training",
        layers.plot_sigmoid_activations,
        "A layer whose mean is near 0 is saturated, and passes almost no gradient to the layers "
        "below it.",
        "The logarithmic axis shows how early the top layer collapses.",
    ),
    FigureSpec(
        "figure03",
        Section.LAYERS,
        "Tanh and softsign activations during training",
        partial(layers.plot_activation_spread, layers.STANDARD_INIT),
        "A layer is saturating when its 98th percentile approaches ±1. Compare the order in which "
        "the layers do so.",
    ),
    FigureSpec(
        "figure04",
        Section.LAYERS,
        "Activations at the end of training",
        layers.plot_final_histograms,
        "Values at ±1 are saturated, and values near 0 are in the linear range. In between, a "
        "unit is non-linear and still passes gradient.",
    ),
    FigureSpec(
        "figure05",
        Section.PAPER,
        "Two costs over two weights",
        illustrations.plot_cost_surfaces,
        "A tanh network with one weight per layer, on random inputs and targets. Gradient "
        "descent is slow wherever a surface is flat.",
    ),
    FigureSpec(
        "figure06",
        Section.LAYERS,
        "Activations at initialization",
        partial(layers.plot_initial_histograms, "activations"),
        "A histogram that narrows from layer to layer is a signal that shrinks with depth.",
        "In the paper's normalized panel, the layers are more alike than equation 16 gives.",
    ),
    FigureSpec(
        "figure07",
        Section.LAYERS,
        "Back-propagated gradients at initialization",
        partial(layers.plot_initial_histograms, "backprop"),
        "A histogram that narrows toward layer 1 is a vanishing gradient. These are per example.",
        "The paper's are about three times as wide, as a sum over ten examples would be.",
    ),
    FigureSpec(
        "figure08",
        Section.LAYERS,
        "Weight gradients at initialization",
        partial(layers.plot_initial_histograms, "weight_grads"),
        "A weight's gradient is an activation times a back-propagated gradient, so the decay of "
        "one can offset that of the other. These are of the mean cost over the probe examples.",
    ),
    FigureSpec(
        "figure09",
        Section.LAYERS,
        "Weight gradients during training",
        layers.plot_weight_gradient_spread,
        "When the layers' gradients differ in size, no single learning rate suits them all.",
    ),
    FigureSpec(
        "figure10",
        Section.LAYERS,
        "Tanh activations under normalized initialization",
        partial(layers.plot_activation_spread, ["Tanh N"]),
        "A layer is saturating when its 98th percentile approaches ±1.",
        "The top panel of Figure 3 is the same network under standard initialization.",
    ),
    FigureSpec(
        "figure12",
        Section.PAPER,
        "Test error on MNIST and CIFAR-10",
        curves.plot_finite_errors,
        "The comparison of Figure 11 on finite training sets, which the network can overfit.",
    ),
    FigureSpec(
        "activations",
        Section.PAPER,
        "The activation functions",
        illustrations.plot_activation_functions,
        "Each layer multiplies the gradient by the derivative, which for the sigmoid is at most "
        "1/4. The dots show that tanh is a rescaled and centered sigmoid.",
    ),
    FigureSpec(
        "variance",
        Section.PAPER,
        "Variance per layer at initialization, against equations 5 and 6",
        layers.plot_predicted_variances,
        "The equations assume linear units. Tanh falls below them to the extent that its slope is "
        "under 1. Equation 6 starts from the top layer's measured value.",
    ),
    FigureSpec(
        "errors",
        Section.STUDY,
        "Learning curves",
        curves.plot_all_errors,
        "A line is the mean over seeds, a band is their range, and a cross marks a divergence. "
        "Where a legend names no learning rate, it is the best one on validation error.",
    ),
    FigureSpec(
        "grid",
        Section.STUDY,
        "Test error by setting",
        grid.plot_error_grid,
        "Each cell is at its best learning rate, with the standard deviation over seeds if it has "
        "several. An empty cell has no result at this number of updates.",
    ),
    FigureSpec(
        "layers",
        Section.STUDY,
        "Variance per layer at initialization",
        layers.plot_initial_variances,
        "A level line is a signal that keeps its scale. A line that falls toward layer 1 in the "
        "backward pass is a vanishing gradient.",
    ),
    FigureSpec(
        "rectifiers",
        Section.STUDY,
        "Rectifiers and dead units",
        curves.plot_rectifiers,
        "A unit is dead when its slope is 0 on every probe example, so that no gradient reaches "
        "its weights. The axis ends at the median length of these runs.",
    ),
    FigureSpec(
        "rates",
        Section.SEARCHES,
        "Validation error against learning rate",
        searches.plot_searches,
        "Short searches favor high learning rates. "
        f"Up to {searches.MAX_SEARCH_COUNT} searches are shown.",
    ),
]
