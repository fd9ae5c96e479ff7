import { notebookIcon, pythonIcon } from '@jupyterlab/ui-components';
import React from 'react';

import { ActionButton } from '../parts/ActionButton';
import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';

export function Samples({
  commands,
  firstVisit
}: Pick<IViewProps, 'commands'> & { firstVisit: boolean }): JSX.Element {
  const samples = [
    {
      name: 'spirals.py',
      Icon: pythonIcon.react,
      title: trans.__('Run the sample script'),
      about: trans.__('A network learns to part two spirals')
    },
    {
      name: 'digits.ipynb',
      Icon: notebookIcon.react,
      title: trans.__('Run the sample notebook'),
      about: trans.__('A classifier learns to read noisy digits')
    }
  ];
  return (
    <div className="jp-deque-Samples">
      {firstVisit && (
        <p>
          {trans.__('No jobs yet. Open a notebook and press “Run as job” in its toolbar, or try a sample.')}
        </p>
      )}
      {samples.map(({ name, Icon, title, about }) => (
        <ActionButton
          key={name}
          className="jp-deque-Sample"
          action={() => commands.execute(CommandIDs.runSample, { name })}
        >
          <Icon tag="span" width="20px" height="20px" />
          <span>
            {title}
            <small>{about}</small>
          </span>
        </ActionButton>
      ))}
    </div>
  );
}
