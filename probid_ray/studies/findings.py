"""`study.json`, the page, and the same in a terminal."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from probid_ray import storage
from probid_ray.evaluation.estimates import Estimate
from probid_ray.report import page, terminal
from probid_ray.report.tables import Table
from probid_ray.studies.claims import RULE, Claim
from probid_ray.studies.outcome import Figure
from probid_ray.studies.plan import Axis, Options

MANIFEST = "study.json"


class Row(BaseModel):
    bidder: str
    point: float
    runs: list[str]  # a folder for each training seed
    flags: list[str]
    metrics: dict[str, Estimate]


class MarketFindings(BaseModel):
    name: str
    data: str
    data_fingerprint: str
    simulated: bool
    about: str
    bidders: dict[str, list[str]]  # what each name stands for
    answer: list[str]
    claims: list[Claim]
    summary: list[Row]


class Findings(BaseModel):
    format: Literal[1] = 1
    study: str
    title: str
    command: str
    options: Options
    axis: Axis
    runs: str
    simulated: bool
    about: str
    warnings: list[str]
    rule: str = RULE
    markets: list[MarketFindings]


def tables_of(market: MarketFindings, blocks: Sequence[Figure | Table]) -> list[Table]:
    """Each says which market it is of, since it will be read apart from the page."""
    rows = [[one.text, one.source, one.verdict, " ".join(one.evidence)] for one in market.claims]
    claims = Table("Claims", ["Claim", "Source", "Verdict", "Evidence"], rows, RULE, text_columns=4)
    origin = "Simulated. " * market.simulated
    return [
        table._replace(title=f"{market.name}: {table.title}", note=f"{origin}{table.note}".strip())
        for table in [*blocks, claims]
        if isinstance(table, Table)
    ]


def write(out: str, findings: Findings, blocks: Sequence[Sequence[Figure | Table]]) -> None:
    """The page and the tables, and then the manifest that marks the study as finished."""
    parts = list(zip(findings.markets, blocks, strict=True))
    tables = [table for part in parts for table in tables_of(*part)]
    page.write_page(out, "study.html", findings=findings, parts=parts, tables=tables)
    storage.write_json(storage.join(out, MANIFEST), findings.model_dump())


def show(findings: Findings, blocks: Sequence[Sequence[Figure | Table]]) -> None:
    terminal.show(findings.about)
    for market, mine in zip(findings.markets, blocks, strict=True):
        terminal.show(f"\n{market.about}")
        for table in tables_of(market, mine)[:-1]:
            terminal.show_table(table)
        terminal.show("")
        for one in market.claims:
            terminal.show(f"{one.verdict:>13}: {one.text} ({one.source})")
        terminal.show(f"\n{' '.join(market.answer)}")
    for warning in findings.warnings:
        terminal.show(f"Note: {warning}")
