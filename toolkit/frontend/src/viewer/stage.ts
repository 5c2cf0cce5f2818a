/** One picture of the episode: drawn in 3D, or a camera's frame, with any floor plan beside it. */
import { badge, swatch } from "../colours";
import { div, fill, h, span } from "../dom";
import type { Eye } from "../scene/eye";
import type { SceneData } from "../scene/shapes";
import { type Actor, World } from "../scene/world";
import type { Poses } from "../track";
import { type Film, Screen } from "./film";
import { drawPlan } from "./plan";

export class Stage {
  private readonly solid = h("canvas", "3d", { role: "img", ariaLabel: "3D view" });
  private readonly notice = div("notice");
  private readonly names = div("names");
  private readonly screen = new Screen(h("canvas", "frame", { role: "img", ariaLabel: "Camera frame" }), (error) =>
    fill(this.notice, error.message),
  );
  private readonly plan = h("canvas", "plan", { role: "img", ariaLabel: "Floor plan" });
  readonly element = div("stage", this.solid, this.screen.canvas, this.notice, this.plan, this.names);
  private actor: Actor | undefined;
  private world: World | null = null;
  private ready = false;
  private ink = "";
  /** The plan is drawn in the theme's colours, and no event says when those have changed. */
  private readonly themeWatch = window.setInterval(() => {
    if (this.ink && getComputedStyle(this.plan).color !== this.ink) this.redraw();
  }, 500);

  constructor(private readonly redraw: () => void) {}

  set(actors: Actor[], scene: SceneData | undefined, pending: Poses | null, named: boolean): void {
    this.actor = actors[0];
    if (scene && this.world?.data !== scene) {
      const world = new World(scene);
      this.world?.dispose();
      [this.world, this.ready] = [world, false];
      world.loaded.then(() => {
        this.ready = this.world === world;
        this.redraw();
      });
    }
    if (scene) this.world?.setCast(actors, pending);
    const name = ({ track, colour }: Actor) =>
      span("name", swatch(colour), track.data.label, badge(track.data.outcome, `${track.steps} steps`));
    fill(this.names, ...(named ? actors.map(name) : []));
  }

  draw3d(eye: Eye, step: number, scale: number): void {
    this.choose(this.solid, "");
    if (!this.ready) return;
    this.world?.draw(this.solid, eye, step, scale);
    this.solid.dataset.step = String(step);
  }

  drawFrame(film: Film | undefined, step: number, otherwise: string): void {
    this.choose(film && this.screen.canvas, film ? "" : otherwise);
    if (film) this.screen.show(film, step);
  }

  showPlan(step: number, wanted: boolean): void {
    const plan = wanted && this.actor?.track.data.plan;
    this.plan.hidden = !plan;
    this.ink = plan ? getComputedStyle(this.plan).color : "";
    if (plan && this.actor) drawPlan(this.plan, plan, this.actor, step);
  }

  dispose(): void {
    clearInterval(this.themeWatch);
    this.world?.dispose();
    this.element.remove();
  }

  private choose(shown: HTMLCanvasElement | undefined, notice: string): void {
    for (const canvas of [this.solid, this.screen.canvas]) canvas.hidden = canvas !== shown;
    fill(this.notice, notice);
  }
}
