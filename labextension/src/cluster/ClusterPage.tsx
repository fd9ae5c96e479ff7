import React from 'react';

import type { IPageProps } from '../parts/props';
import { Views } from '../parts/Views';
import { trans } from '../translation';
import { Overview } from './Overview';
import { StorageTable } from './StorageTable';
import { Timeline } from './Timeline';
import { UsageTable } from './UsageTable';

export function ClusterPage(props: IPageProps): JSX.Element {
  return (
    <Views
      label={trans.__('Cluster')}
      views={[
        [trans.__('GPUs'), <Overview {...props} />],
        [trans.__('Timeline'), <Timeline {...props} />],
        [trans.__('Usage'), <UsageTable {...props} />],
        [trans.__('Storage'), <StorageTable {...props} />]
      ]}
    />
  );
}
