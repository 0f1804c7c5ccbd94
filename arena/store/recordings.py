"""Load the arrays that markets with long-lived assets need besides results and paths."""

from collections.abc import Iterable

from arena.core.errors import Failure
from arena.store.database import translate_corruption_errors
from arena.store.reader import RunReader
from arena.store.rows import decode_failure


class RecordingReader(RunReader):
    """The methods of `Repository` that read the table `recordings`."""

    @translate_corruption_errors()
    def load_recordings(
        self, series_keys: Iterable[str], episode: int
    ) -> dict[str, bytes | Failure]:
        """Load the recording or the failure of each of `series_keys` that has one in `episode`."""
        query = """
            select results.*, failures.*, content from series
            join results on results.series = series.id and results.episode = ?
            left join recordings using (series, episode)
            left join failures on failures.digest = results.failure
            where key = ? and (content not null or failure not null)"""
        return {
            key: decode_failure(row) if row["failure"] else row["content"]
            for key in series_keys
            for row in self.database.query(query, (episode, key))
        }

    @translate_corruption_errors()
    def load_price_recording(self, run_id: int, market_index: int) -> bytes | None:
        """Load the prices of the first free-for-all episode, if the market has stored them."""
        row = self.database.execute(
            "select content from places join recordings using (series)"
            " where run = ? and market = ? and mode = 'free-for-all' order by episode limit 1",
            (run_id, market_index),
        ).fetchone()
        return None if row is None else bytes(row[0])
