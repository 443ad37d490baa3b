"""Every action, in its menu and with its key."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from lanescope.analysis.stacks.weights import Weight
from lanescope.model.schema import NONE
from lanescope.ui import navigation
from lanescope.ui.code_actions import CodeActions
from lanescope.ui.dialogs.about import show_about
from lanescope.ui.dialogs.bookmark import add_bookmark
from lanescope.ui.dialogs.command_palette import CommandPalette
from lanescope.ui.dialogs.shortcuts import Shortcuts
from lanescope.ui.docks import KEYS, Docks
from lanescope.ui.event_actions import EventActions
from lanescope.ui.file_actions import FileActions
from lanescope.ui.lanes.tree import Node
from lanescope.ui.state import ViewState
from lanescope.ui.timeline import lane_actions
from lanescope.ui.view_actions import ViewActions

THEMES = ("system", "light", "dark")
_EVENT_MENU = (
    *("Zoom to Event", "Go to Launch", "Go to Source", "Find All of This Name"),
    *("Statistics of This Name", "What If", "Copy Name"),
)
_NEED_AN_EVENT = (
    *("Next in Lane", "Previous in Lane", "Parent", "First Child", "Left Neighbour", "Right Neighbour"),
    *("Zoom to Event", "Find All of This Name", "Copy Name"),
)
_WEIGH_BY = {
    Weight.HOST: "Weigh by Host Time",
    Weight.GPU: "Weigh by GPU Time",
    Weight.IDLE: "Weigh by GPU Idle Time",
}


class Menus:
    def __init__(
        self, window: QMainWindow, files: FileActions, views: ViewActions, code: CodeActions, docks: Docks
    ) -> None:
        self._window, self._state = window, views.state
        self._files, self._views, self._code, self._docks = files, views, code, docks
        self.actions: dict[str, QAction] = {}
        """By their text, without its ampersand or dots."""
        self._events = EventActions(views.state, views.search, docks)
        self._menus: list[QMenu] = []
        for title, fill in (
            ("&File", self._file),
            ("&View", self._view),
            ("&Select", self._select),
            ("&Lanes", self._lanes),
            ("&Code", self._code_menu),
            ("&Panels", self._panels),
            ("&Help", self._help),
        ):
            self._menus.append(window.menuBar().addMenu(title))
            fill(self._menus[-1])
        state = self._state
        for signal in (state.view_changed, state.event_changed, state.layout_changed, state.weight_changed):
            signal.connect(self._follow_state)
        state.event_changed.connect(self._follow_event)
        self._follow_event()
        self._follow_state()
        views.timeline.canvas.event_menu = [self.actions[name] for name in _EVENT_MENU]

    def _add(
        self, menu: QMenu, text: str, key: str, act: Callable[[], object], checked: bool | None = None
    ) -> QAction:
        action, name = menu.addAction(text), text.replace("&", "").removesuffix("…")
        action.setShortcut(QKeySequence(key))
        action.setToolTip(f"{name} ({key})" if key else name)
        action.setCheckable(checked is not None)
        action.setChecked(bool(checked))
        action.triggered.connect(lambda: act())
        self.actions[name] = action
        return action

    def _file(self, menu: QMenu) -> None:
        add, files = partial(self._add, menu), self._files
        add("Re&cord…", "Ctrl+R", files.capture)
        menu.addSeparator()
        add("&Open…", "Ctrl+O", files.open)
        add("Open &Folder…", "Ctrl+Shift+O", files.open_folder)
        self.recent = menu.addMenu("Open &Recent")
        self.recent.aboutToShow.connect(lambda: files.fill_recent(self.recent))
        add("Open Sample", "", files.open_sample)
        add("&Add…", "Ctrl+Shift+A", files.add)
        add("Co&mpare With…", "Ctrl+D", files.compare)
        menu.addSeparator()
        add("&Save As…", "Ctrl+Shift+S", files.save_as)
        add("Export &Picture…", "Ctrl+E", files.export_picture)
        menu.addSeparator()
        add("&Quit", "Ctrl+Q", self._window.close)

    def _view(self, menu: QMenu) -> None:
        add, state, views = partial(self._add, menu), self._state, self._views
        add("Zoom &In", "W", lambda: views.timeline.canvas.zoom(1 / navigation.ZOOM_STEP))
        add("Zoom &Out", "S", lambda: views.timeline.canvas.zoom(navigation.ZOOM_STEP))
        add("Pan &Left", "A", lambda: state.pan(-navigation.PAN_STEP))
        add("Pan &Right", "D", lambda: state.pan(navigation.PAN_STEP))
        menu.addSeparator()
        add("Fit &Selection", "F", lambda: navigation.fit_selection(state))
        add("Fit &All", "Home", lambda: navigation.fit_all(state))
        add("Fit Typical Ste&ps", "Shift+T", lambda: state.fit(*state.typical_view))
        add("Fit Stead&y State", "T", views.fit_steady_state)
        add("&Back", "Alt+Left", lambda: state.travel(back=True))
        add("&Forward", "Alt+Right", lambda: state.travel(back=False))
        menu.addSeparator()
        themes, group, chosen = (
            menu.addMenu("&Theme"),
            QActionGroup(menu),
            views.settings.get("theme", "system"),
        )
        for name in THEMES:
            group.addAction(
                self._add(themes, name.title(), "", partial(views.restyle, theme=name), name == chosen)
            )
        add(
            "Binary &Units (GiB/s)",
            "",
            lambda: views.restyle(binary=not state.binary_units),
            state.binary_units,
        )

    def _select(self, menu: QMenu) -> None:
        add, state, views = partial(self._add, menu), self._state, self._views
        add("&Search", "Ctrl+F", views.search.begin)
        add("Next &Match", "F3", lambda: views.search.advance(1))
        add("Previous Match", "Shift+F3", lambda: views.search.advance(-1))
        menu.addSeparator()
        add("&Next in Lane", ".", lambda: navigation.step_in_lane(state, 1))
        add("&Previous in Lane", ",", lambda: navigation.step_in_lane(state, -1))
        canvas = views.timeline.canvas
        for text, key, step, direction in (
            ("Parent", "Up", navigation.step_in_depth, -1),
            ("First Child", "Down", navigation.step_in_depth, 1),
            ("Left Neighbour", "Left", navigation.step_in_lane, -1),
            ("Right Neighbour", "Right", navigation.step_in_lane, 1),
        ):
            # Tables and fields keep their own arrow keys.
            action = add(text, key, partial(step, state, direction))
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            canvas.addAction(action)
        add("&Jump Along Arrow", "J", lambda: navigation.jump_along_arrow(state))
        add("Select the &View", "V", lambda: state.set_range(state.view))
        add("&Clear", "Esc", views.clear_selection)
        menu.addSeparator()
        events = self._events
        add("&Zoom to Event", "", events.zoom)
        add("Go to &Launch", "", events.go_to_launch)
        add("Go to S&ource", "", events.go_to_source)
        add("Find &All of This Name", "Shift+F", events.find_all)
        add("S&tatistics of This Name", "", events.show_statistics)
        add("Cop&y Name", "Ctrl+Shift+C", events.copy_name)
        menu.addSeparator()
        add("&What If…", "I", lambda: state.ask_what_if(state.subject))
        add("&Dismiss Prediction", "Shift+I", state.dismiss_what_if)
        menu.addSeparator()
        add("Add &Bookmark…", "B", lambda: add_bookmark(state, self._window))

    def _lanes(self, menu: QMenu) -> None:
        add, state = partial(self._add, menu), self._state
        add(
            "&Flatten GPU Work", "G", lambda: lane_actions.flatten_all(state, not state.choices.flatten), True
        )
        add("Fi&lter Lanes", "Ctrl+L", self._views.timeline.filter.setFocus)
        add("&Collapse All", "Shift+C", lambda: lane_actions.collapse_groups(state, True))
        add("&Expand All", "Shift+E", lambda: lane_actions.collapse_groups(state, False))
        add("&Show Hidden Lanes", "Shift+H", lambda: lane_actions.show_hidden(state))
        menu.addSection("The lane under the pointer, or the selected event's")
        for text, key, act in (
            ("Flatten Lane", "Shift+G", lane_actions.toggle_flattened),
            ("&Pin Lane", "P", lane_actions.toggle_pinned),
            ("Collapse Lane", "C", lane_actions.toggle_collapsed),
            ("Show Every &Row", "R", lane_actions.toggle_stacks),
            ("Move Lane &Up", "Alt+Up", partial(lane_actions.move_by, steps=-1)),
            ("Move Lane &Down", "Alt+Down", partial(lane_actions.move_by, steps=1)),
            ("&Hide Lane", "H", lane_actions.hide),
        ):
            add(text, key, partial(self._on_lane, act))

    def _code_menu(self, menu: QMenu) -> None:
        add, code = partial(self._add, menu), self._code
        add("Open Line in &Editor", "E", code.open_in_editor)
        add("&Highlight Line's Work", "U", code.highlight_work)
        menu.addSeparator()
        group = QActionGroup(menu)
        for number, (weight, title) in enumerate(_WEIGH_BY.items(), 1):
            group.addAction(add(title, f"Alt+{number}", partial(self._state.set_weight, weight), False))
        add("Show &Library Frames", "L", code.toggle_library_frames, False)
        add("&Zoom Flame Graph Out", "Z", self._zoom_flame_graph_out)
        menu.addSeparator()
        add("&Settings…", "Ctrl+,", code.edit_settings)

    def _zoom_flame_graph_out(self) -> None:
        from lanescope.ui.panels.flame_graph import FlameGraphPanel

        if isinstance(panel := self._docks["Flame Graph"].panel, FlameGraphPanel):
            panel.view.zoom(NONE)

    def _panels(self, menu: QMenu) -> None:
        self.panels = menu
        for title, key in KEYS.items():
            self._add(menu, title, key, self._docks[title].bring_up)
        reports = menu.addMenu("Re&ports")
        reports.aboutToShow.connect(lambda: self._list_reports(reports))
        menu.addSeparator()
        self._add(menu, "&Enlarge or Shrink Panel", "M", self._docks.toggle_enlarged)
        self._add(menu, "&Hide or Show Panels", "Ctrl+0", self._docks.toggle)
        self._add(menu, "&Reset Layout", "", self._docks.reset)

    def _list_reports(self, menu: QMenu) -> None:
        from lanescope.analysis.reports.registry import GROUPINGS  # It needs Arrow.

        for name, report in GROUPINGS.items() if menu.isEmpty() else ():
            title = f"{report.title}, with roofline" if name == "efficiency" else report.title
            menu.addAction(title).triggered.connect(lambda _=False, name=name: self._docks.show_report(name))

    def _help(self, menu: QMenu) -> None:
        palette = self._add(
            menu, "Find a &Command…", "Ctrl+K", lambda: CommandPalette(self._menus, self._window).show()
        )
        palette.setShortcuts([palette.shortcut(), QKeySequence("Ctrl+Shift+P")])
        self._add(menu, "&Keys and Mouse", "?", lambda: Shortcuts(self._menus, self._window).show())
        self._add(menu, "&About Lanescope", "", lambda: show_about(self._window))

    def _on_lane(self, act: Callable[[ViewState, Node], None]) -> None:
        if node := self._views.timeline.canvas.current_node():
            act(self._state, node)
        else:
            self._views.document.status_message.emit("Point at a lane, or select one of its events, first.")

    def _follow_event(self) -> None:
        self.actions["Go to Source"].setEnabled(self._events.line is not None)

    def _follow_state(self) -> None:
        state, actions = self._state, self.actions
        actions["Flatten GPU Work"].setChecked(state.choices.flatten)
        actions["Show Library Frames"].setChecked(not state.choices.fold_libraries)
        actions[_WEIGH_BY[state.weight]].setChecked(True)
        for enabled, names in (
            (state.can_travel(back=True), ("Back",)),
            (state.can_travel(back=False), ("Forward",)),
            (state.selected is not None, _NEED_AN_EVENT),
            (self._events.launch is not None, ("Go to Launch",)),
            (self._events.report is not None, ("Statistics of This Name",)),
            (bool(state.arrows), ("Jump Along Arrow",)),
            (len(state.trace.lanes) > 0, ("Save As", "Export Picture", "Compare With", "Add Bookmark")),
        ):
            for name in names:
                actions[name].setEnabled(enabled)
