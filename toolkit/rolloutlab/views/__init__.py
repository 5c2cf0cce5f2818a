"""What people see: cards, plots, widgets and pages.

The lower layers reach these functions through `core.later`. Each imports its heavy libraries when called.
"""

from rolloutlab.views.cards import check_card, env_card, episode_card, result_card, run_card, table_card, video_tag
from rolloutlab.views.explorer import Explorer, display_comparison, explore_comparison, watch
from rolloutlab.views.player import save_html, show, show_diagnosis
from rolloutlab.views.plots import plot_episode, plot_filmstrip, plot_run, plot_sweep
from rolloutlab.views.report import write_report
from rolloutlab.views.tracebacks import brief_traceback

__all__ = [
    "Explorer",
    "brief_traceback",
    "check_card",
    "display_comparison",
    "env_card",
    "episode_card",
    "explore_comparison",
    "plot_episode",
    "plot_filmstrip",
    "plot_run",
    "plot_sweep",
    "result_card",
    "run_card",
    "save_html",
    "show",
    "show_diagnosis",
    "table_card",
    "video_tag",
    "watch",
    "write_report",
]
