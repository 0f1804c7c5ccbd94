import arena

from support.agents import WeightsAgent


def test_notebook_summary_shows_names_as_text():
    agent_class = type("$a<b>$", (WeightsAgent,), {})
    tournament = {"episodes": 2, "markets": [{"kind": "arrow", "steps": 10}]}
    html = arena.run(tournament, agents=[agent_class], seed=0)._repr_html_()
    assert "$a&lt;b&gt;$" in html
    assert html.startswith('<div class="tex2jax_ignore mathjax_ignore">')
