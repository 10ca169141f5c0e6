"""The figures of a score, and when they mean a large loss."""

from dataclasses import dataclass

# Past these, the loss is large.
_PERPLEXITY_RATIO = 1.25
_AGREEMENT = 0.9
_OVERLAP = 0.5
_MORE_REPETITION = 0.25


@dataclass(frozen=True)
class Score:
    """A figure is None where the model or the data cannot give it."""

    count: int  # of the predictions or vectors that were scored
    perplexity: float | None = None
    accuracy: float | None = None
    reference_perplexity: float | None = None
    reference_accuracy: float | None = None
    agreement: float | None = None  # how often the top choice is the reference's
    similarity: float | None = None  # the mean cosine between an input's vector and the reference's
    rank_correlation: float | None = None  # Spearman's, of scores or of similarities between inputs
    overlap: float | None = (
        None  # the share of an encoder-decoder's text that the reference writes too
    )
    repetition: float | None = None  # the share of generated pairs of tokens that came before
    reference_repetition: float | None = None
    spearman: float | None = None  # between the model's scores of pairs and the data's
    reference_spearman: float | None = None
    neighbours: float | None = None  # the share of an input's ten nearest that are the reference's

    def rows(self) -> list[tuple[str, str, str]]:
        """Each figure's name, and its value for the reference and for the model."""
        figures = [
            ("perplexity", self.reference_perplexity, self.perplexity, ".2f"),
            ("accuracy", self.reference_accuracy, self.accuracy, ".2%"),
            ("Spearman's correlation", self.reference_spearman, self.spearman, ".4f"),
            ("same top choice", None, self.agreement, ".2%"),
            ("cosine of the vectors", None, self.similarity, ".4f"),
            ("ten nearest neighbours kept", None, self.neighbours, ".2%"),
            ("rank correlation", None, self.rank_correlation, ".4f"),
            ("generated text in common", None, self.overlap, ".2%"),
            ("repetition in generated text", self.reference_repetition, self.repetition, ".2%"),
        ]
        return [
            (name, "" if theirs is None else f"{theirs:{form}}", f"{ours:{form}}")
            for name, theirs, ours, form in figures
            if ours is not None
        ]

    @property
    def large_loss(self) -> str | None:
        """What has suffered, if something has."""
        if self.perplexity and self.reference_perplexity:
            if (ratio := self.perplexity / self.reference_perplexity) > _PERPLEXITY_RATIO:
                return f"perplexity is {ratio:.2f} times dense"
        elif self.overlap is not None and self.overlap < _OVERLAP:
            return f"only {self.overlap:.1%} of what it generates is what dense does"
        elif self.agreement is not None and self.agreement < _AGREEMENT:
            return f"only {self.agreement:.1%} of predictions agree with dense"
        if self.similarity is not None and self.similarity < _AGREEMENT:
            return f"the vectors' cosine with dense is only {self.similarity:.3f}"
        if self.rank_correlation is not None and self.rank_correlation < _AGREEMENT:
            return f"its rankings' correlation with dense is only {self.rank_correlation:.3f}"
        if (self.repetition or 0) > (self.reference_repetition or 0) + _MORE_REPETITION:
            return f"{self.repetition:.1%} of what it generates is repetition"
        return None

    @property
    def advice(self) -> str | None:
        """What follows for any model of this kind, however small the loss."""
        if self.similarity is None:
            return None
        return "Its vectors are not the dense model's: rebuild any index with this model."
