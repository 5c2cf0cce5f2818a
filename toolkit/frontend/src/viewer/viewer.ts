/** The player that every widget is built around: stages, transport, timeline and plots on one clock. */
import { series } from "../colours";
import { div, fill, h, icon, iconButton, onKey, onResize, Segments, select, setOptions, span, toggle } from "../dom";
import type { NdArray } from "../link";
import { Eye, ORBIT } from "../scene/eye";
import { webgl } from "../scene/renderer";
import type { SceneData } from "../scene/shapes";
import type { Poses, Track } from "../track";
import { Clock } from "./clock";
import type { Film } from "./film";
import { Plots } from "./plots";
import { Seen } from "./seen";
import { Stage } from "./stage";
import { Timeline } from "./timeline";

export type View = "3d" | "camera";
export type Layout = "side" | "ghosts";

export interface Preferences {
  view: View | null;
  layout: Layout;
  camera: string | null;
  signals: string[];
}

export interface Content {
  tracks: Track[];
  scenes: Record<string, SceneData>;
  /** The steps that the timeline spans, if more than the tracks have. */
  length?: number;
  pending?: { actions: NdArray; poses: Poses | null } | null;
}

export interface Projectionist {
  /** A film for each track from this camera, or words on why there are none yet. */
  films(camera: string): (Film | undefined)[] | string;
  cameras(track: Track): string[];
}

const SPEEDS = ["0.1×", "0.25×", "0.5×", "1×", "2×", "4×", "8×"];

export class Viewer {
  readonly clock: Clock;
  readonly seen = new Seen();
  readonly picture: HTMLElement;
  readonly controls: HTMLElement;
  /** A place beside the transport buttons for the owner's own. */
  readonly actions = div("row");
  onstep = () => {};
  onview = (_camera: string | null) => {};

  private content: Content = { tracks: [], scenes: {} };
  private stages: Stage[] = [];
  private frame = 0;
  private sharpen = 0;
  private length = 1;
  private readonly eye: Eye;
  private readonly plots: Plots;
  private readonly timeline = new Timeline((step) => this.clock.seek(step));
  private readonly surface = h("div", "stages", {
    tabIndex: 0,
    ariaLabel: "Drag to orbit. Click, then scroll to zoom.",
  });
  /** A change of theme hides the page for less than a frame, which `onResize` misses and a canvas does not. */
  private readonly reappearing: ResizeObserver = new ResizeObserver(() => {
    if (!this.surface.clientWidth) return;
    this.reappearing.disconnect();
    this.arrange();
  });
  private readonly cursor = div("cursor");
  private readonly counter = span("counter");
  private readonly play = iconButton("Play", () => this.clock.toggle(), "play", "Space");
  private readonly views = new Segments<View>("View", { "3d": "3D", camera: "Camera" }, (view) =>
    this.prefer({ view }),
  );
  private readonly layouts = new Segments<Layout>("Layout", { side: "Side by side", ghosts: "Ghosts" }, (layout) =>
    this.prefer({ layout }),
  );
  private readonly cameras = select("Camera", (camera) => {
    if (this.view === "3d") this.eye.choose(camera);
    this.prefer(camera === ORBIT ? {} : { camera });
  });
  private readonly trails = toggle(["Trail"], true, (down) => {
    this.eye.trails = down;
    this.redraw();
  });
  private readonly plans = toggle(["Floor plan"], true, () => this.redraw());

  constructor(
    root: HTMLElement,
    private readonly preferences: Preferences,
    private readonly projectionist: Projectionist,
    private readonly closed: AbortSignal,
  ) {
    this.clock = new Clock(() => this.redraw(), closed);
    this.eye = new Eye(this.surface, closed, () => this.redraw());
    this.eye.choose(preferences.camera ?? ORBIT);
    this.plots = new Plots(new Set(["actions", "reward", ...preferences.signals]), (step) => this.clock.seek(step));
    const speed = select("Speed", (value) => {
      this.clock.speed = Number.parseFloat(value);
    });
    setOptions(speed, SPEEDS, "1×");
    const back = iconButton("Back one step", () => this.nudge(-1, false), "back", "←");
    const next = iconButton("Forward one step", () => this.nudge(1, false), "next", "→");
    this.picture = div(
      "picture",
      this.surface,
      div("toolbar", this.views.element, this.cameras, this.layouts.element, this.trails, this.plans),
    );
    this.controls = div(
      "controls",
      div("row", back, this.play, next, speed, this.counter, div("spacer"), this.actions),
      div("chart", this.timeline.element, this.plots.element, this.cursor),
    );
    onKey(root, (event) => this.press(event));
    onResize(this.controls, closed, () => this.arrange());
    closed.addEventListener("abort", () => {
      cancelAnimationFrame(this.frame);
      clearTimeout(this.sharpen);
      this.reappearing.disconnect();
      for (const stage of this.stages) stage.dispose();
    });
  }

  show(content: Content): void {
    this.content = content;
    this.clock.last = Math.max(0, ...content.tracks.map((track) => track.steps));
    this.clock.step = Math.min(this.clock.step, this.clock.last);
    this.clock.hz = content.tracks[0]?.data.hz ?? 10;
    this.arrange();
  }

  redraw(): void {
    if (!this.frame && !this.closed.aborted) this.frame = requestAnimationFrame(() => this.draw(false));
  }

  /** Draw what `redraw` has asked for without waiting for the next frame, which without a GPU can be far off. */
  flush(): void {
    if (!this.frame) return;
    cancelAnimationFrame(this.frame);
    this.draw(false);
  }

  private get solid(): boolean {
    return this.content.tracks.every(({ data }) => data.scene && this.content.scenes[data.scene]) && webgl() !== "none";
  }

  private get view(): View {
    return this.solid ? (this.preferences.view ?? "3d") : "camera";
  }

  private get cameraNames(): string[] {
    return this.projectionist.cameras(this.content.tracks[0]);
  }

  private get camera(): string {
    return this.cameraNames.find((name) => name === this.preferences.camera) ?? this.cameraNames[0] ?? "";
  }

  private prefer(changes: Partial<Preferences>): void {
    Object.assign(this.preferences, changes);
    this.arrange();
  }

  private arrange(): void {
    const { tracks, scenes, pending } = this.content;
    if (!tracks.length || this.closed.aborted) return;
    const oneScene = this.view === "3d" && tracks.every(({ data }) => data.scene === tracks[0].data.scene);
    const layout = oneScene ? this.preferences.layout : "side";
    const actors = tracks.map((track, index) => ({ track, colour: series(index) }));
    const casts = layout === "ghosts" ? [actors] : actors.map((actor) => [actor]);
    for (const spare of this.stages.splice(casts.length)) spare.dispose();
    casts.forEach((cast, index) => {
      this.stages[index] ??= new Stage(() => this.redraw());
      const stage = this.stages[index];
      if (!stage.element.isConnected) this.surface.append(stage.element);
      const scene = this.view === "3d" ? scenes[cast[0].track.data.scene as string] : undefined;
      stage.set(cast, scene, index ? null : (pending?.poses ?? null), tracks.length > 1);
    });
    this.views.show(this.view, (view) => view === "camera" || this.solid);
    this.views.element.hidden = !tracks[0].data.scene;
    this.views.element.title = webgl() === "none" ? "The 3D view needs WebGL, which this browser does not offer." : "";
    this.layouts.show(layout);
    this.layouts.element.hidden = tracks.length < 2 || !oneScene;
    this.trails.hidden = this.view !== "3d";
    this.plans.hidden = !tracks.some(({ data }) => data.plan);
    this.eye.enabled = this.view === "3d";
    this.length = Math.max(this.content.length ?? 0, this.clock.last, 1);
    this.timeline.draw(tracks, this.length, pending?.actions.shape[0] ?? 0);
    this.plots.draw(tracks, this.length, pending?.actions ?? null);
    this.onview(this.view === "camera" ? this.camera : null);
    this.redraw();
  }

  private draw(sharp: boolean): void {
    this.frame = 0;
    const { tracks, scenes } = this.content;
    const { step, last, hz, playing } = this.clock;
    if (!tracks.length) return;
    if (!this.surface.clientWidth) this.reappearing.observe(this.surface);
    for (const stage of this.stages) stage.showPlan(step, this.plans.ariaPressed === "true");
    if (this.view === "3d") {
      const named = scenes[tracks[0].data.scene as string].cameras.map(({ name }) => name);
      setOptions(this.cameras, [ORBIT, ...named], this.eye.name);
      // Without a GPU, draw coarsely while things move, and finely once they rest.
      const hurried = webgl() === "software" && !sharp;
      const scale = hurried ? 0.6 : Math.max(Math.min(devicePixelRatio, 2), webgl() === "software" ? 1.25 : 1);
      for (const stage of this.stages) stage.draw3d(this.eye, step, scale);
      clearTimeout(this.sharpen);
      if (hurried) this.sharpen = window.setTimeout(() => this.draw(true), 1200);
    } else {
      setOptions(this.cameras, this.cameraNames, this.camera);
      const films = this.camera ? this.projectionist.films(this.camera) : "There are no pictures of this episode.";
      this.stages.forEach((stage, index) => {
        if (typeof films === "string") stage.drawFrame(undefined, step, films);
        else stage.drawFrame(films[index], step, "No frames from this camera.");
      });
    }
    this.cameras.hidden = !this.cameras.options.length;
    this.timeline.slider.valueAsNumber = step;
    this.cursor.style.left = `${(100 * step) / this.length}%`;
    this.counter.textContent = `step ${step} of ${last} · ${(step / hz).toFixed(2)} s`;
    if (this.play.ariaLabel !== (playing ? "Pause playback" : "Play")) {
      this.play.ariaLabel = playing ? "Pause playback" : "Play";
      fill(this.play, icon(playing ? "pause" : "play"));
    }
    this.plots.show(step);
    this.seen.show(tracks[0].data.seen, step);
    this.onstep();
  }

  private nudge(direction: 1 | -1, chunk: boolean): void {
    const { step, last } = this.clock;
    const starts = this.content.tracks[0]?.data.chunkStarts ?? [];
    const boundary =
      direction > 0 ? (starts.find((at) => at > step) ?? last) : (starts.findLast((at) => at < step) ?? 0);
    this.clock.seek(chunk ? boundary : step + direction);
  }

  private press({ key, shiftKey }: KeyboardEvent): boolean {
    const actions: Record<string, () => void> = {
      " ": () => this.clock.toggle(),
      ArrowLeft: () => this.nudge(-1, shiftKey),
      ArrowRight: () => this.nudge(1, shiftKey),
      Home: () => this.clock.seek(0),
      End: () => this.clock.seek(this.clock.last),
    };
    actions[key]?.();
    return key in actions;
  }
}
