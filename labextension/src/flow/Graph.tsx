import React from 'react';

import { trans } from '../translation';
import { BOX, ILinks, layOut } from './layout';

/** `draw` fills a step's box. */
export function Graph<Step extends ILinks>(props: {
  steps: Step[];
  draw: (step: Step) => JSX.Element;
}): JSX.Element {
  const { boxes, edges, width, height } = layOut(props.steps);
  return (
    <div className="jp-deque-Graph" role="group" aria-label={trans.__('Steps')} tabIndex={0}>
      <div style={{ width, height }}>
        <svg width={width} height={height} aria-hidden>
          {edges.map(({ from, to, path, isLoose }) => (
            <path key={`${from} ${to}`} d={path} data-loose={isLoose} />
          ))}
        </svg>
        {props.steps.map(step => {
          const { x: left, y: top } = boxes.get(step.name)!;
          return (
            <div key={step.name} style={{ left, top, ...BOX }}>
              {props.draw(step)}
            </div>
          );
        })}
      </div>
    </div>
  );
}
