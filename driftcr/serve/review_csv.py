"""The review list as a sheet. Once its last column is filled in, it is a file of labels."""

import csv
import io

from driftcr.data.ids import as_cell
from driftcr.data.times import format_time
from driftcr.labels.review import REVIEW_WEIGHT
from driftcr.serve.http import Response
from driftcr.serve.snapshot import ReviewList


def review_csv(listed: ReviewList) -> Response:
    text, names = io.StringIO(), listed.columns
    sheet = csv.writer(text)
    sheet.writerow(
        [names.id, names.time, "place", "window", REVIEW_WEIGHT, "unfamiliar", names.label]
    )
    for each in listed.reviews:
        when, window = format_time(each.event_time), format_time(each.time)
        weight, flag = f"{1 / each.chance:.6g}", int(each.unfamiliar)
        sheet.writerow(
            [as_cell(each.id or ""), when, as_cell(each.place), window, weight, flag, ""]
        )
    # Without the mark, Excel takes the text for another encoding.
    body = text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig", "replace")
    headers = {"Content-Disposition": 'attachment; filename="review.csv"'}
    return Response(body, "text/csv; charset=utf-8", headers=headers)
