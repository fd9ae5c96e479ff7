import { AccordionToolbar } from '@jupyterlab/ui-components';
import { Message, MessageLoop } from '@lumino/messaging';
import { AccordionPanel, Widget } from '@lumino/widgets';

/**
 * An accordion whose sections each keep their share of the height.
 *
 * Lumino spreads a change of height evenly and JupyterLab saves the result, so shares would drift with each visit.
 */
export class Sections extends AccordionPanel {
  private _shares: number[] = [];
  private _height = 0;
  // Notices above the sections come and go without Lumino's knowledge.
  private readonly _observer = new ResizeObserver(() =>
    MessageLoop.sendMessage(this, Widget.ResizeMessage.UnknownSize)
  );

  constructor() {
    super({ layout: AccordionToolbar.createLayout({}) });
    this.handleMoved.connect(() => this._keep(super.relativeSizes()));
    this._observer.observe(this.node);
  }

  dispose(): void {
    this._observer.disconnect();
    super.dispose();
  }

  relativeSizes(): number[] {
    return this._shares;
  }

  setRelativeSizes(sizes: number[], update?: boolean): void {
    this._keep(sizes);
    super.setRelativeSizes(this._shares, update);
  }

  /** The last section may be away, and keeps its share for when it is back. */
  private _keep(sizes: number[]): void {
    this._shares = [...sizes, ...this._shares.slice(sizes.length)];
  }

  processMessage(message: Message): void {
    // Dragging a handle also sends this message, at the same height, and must not be undone.
    if (message.type === 'resize' && this.node.offsetHeight !== this._height) {
      this._height = this.node.offsetHeight;
      super.setRelativeSizes(this._shares, false);
    }
    super.processMessage(message);
  }
}
