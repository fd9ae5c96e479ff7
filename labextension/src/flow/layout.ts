export const BOX = { width: 168, height: 48 };
const GAP = { x: 48, y: 16 };

export interface ILinks {
  name: string;
  after: string[];
  after_any: string[];
}

interface IPoint {
  x: number;
  y: number;
}

export interface ILayout {
  /** The top left corner of each step's box. */
  boxes: Map<string, IPoint>;
  edges: { from: string; to: string; path: string; isLoose: boolean }[];
  width: number;
  height: number;
}

/**
 * Left to right, for steps that are each listed after those that they need.
 * An edge that skips a column gets a place in it, so that it runs behind no box.
 */
export function layOut(steps: ILinks[]): ILayout {
  const columnOf = new Map<string, number>();
  const columns: string[][] = [];
  const place = (column: number, name: string): IPoint => {
    const names = (columns[column] ??= []);
    const row = names.includes(name) ? names.indexOf(name) : names.push(name) - 1;
    return { x: column * (BOX.width + GAP.x), y: row * (BOX.height + GAP.y) };
  };
  const boxes = new Map<string, IPoint>();
  for (const { name, after, after_any } of steps) {
    columnOf.set(name, Math.max(-1, ...[...after, ...after_any].map(other => columnOf.get(other) ?? -1)) + 1);
    boxes.set(name, place(columnOf.get(name)!, name));
  }
  const pathOf = (from: string, to: string): string => {
    const [first, last] = [columnOf.get(from)!, columnOf.get(to)!];
    let { x, y } = boxes.get(from)!;
    let path = `M${x + BOX.width} ${y + BOX.height / 2}`;
    for (let column = first + 1; column <= last; column++) {
      const next = place(column, column === last ? to : from);
      const [middle, level] = [x + BOX.width + GAP.x / 2, next.y + BOX.height / 2];
      path += `C${middle} ${y + BOX.height / 2} ${middle} ${level} ${next.x} ${level}`;
      path += column === last ? 'm-6-4l6 4l-6 4' : `h${BOX.width}`;
      ({ x, y } = next);
    }
    return path;
  };
  const edges = steps.flatMap(({ name: to, after, after_any }) =>
    [...new Set([...after, ...after_any])]
      .filter(from => boxes.has(from))
      .map(from => ({ from, to, path: pathOf(from, to), isLoose: !after.includes(from) }))
  );
  const rows = Math.max(1, ...columns.map(names => names.length));
  return {
    boxes,
    edges,
    width: Math.max(1, columns.length) * (BOX.width + GAP.x) - GAP.x,
    height: rows * (BOX.height + GAP.y) - GAP.y
  };
}
