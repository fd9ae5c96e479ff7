import React from 'react';

import { useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { describeTemplate, gpusOf } from '../templates';
import { trans } from '../translation';

export function TemplateList({ model }: IViewProps): JSX.Element {
  const { templates } = useSnapshot(model);
  return (
    <ul className="jp-deque-List" aria-label={trans.__('Compute templates')}>
      {templates.map(template => (
        <li key={template.name} className="jp-deque-Row" title={describeTemplate(template)}>
          <span className="jp-deque-Tag" data-gpu={gpusOf(template) > 0}>
            {gpusOf(template) ? trans.__('GPU') : trans.__('CPU')}
          </span>
          <span className="jp-deque-name">{template.name}</span>
          <span className="jp-deque-detail">{describeTemplate(template)}</span>
          <span className="jp-deque-figure">{trans.__('%1 free', template.free)}</span>
        </li>
      ))}
    </ul>
  );
}
