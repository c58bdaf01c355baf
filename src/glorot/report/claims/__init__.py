"""The paper's claims, each with a numeric criterion and a computed verdict."""

from glorot.report.claims import baselines, errors, layers
from glorot.report.claims.verdicts import Claim

CLAIMS = sorted(
    (
        v
        for module in (baselines, errors, layers)
        for v in vars(module).values()
        if isinstance(v, Claim)
    ),
    key=lambda claim: claim.number,
)
