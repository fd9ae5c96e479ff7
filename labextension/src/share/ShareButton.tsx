import React, { useCallback } from 'react';

import { ActionButton } from '../parts/ActionButton';
import { useSnapshot } from '../parts/hooks';
import type { IViewProps } from '../parts/props';
import { useAnswer } from '../parts/useAnswer';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';

/** It says whether the job or sweep is shared, and with how many. */
export function ShareButton(props: IViewProps & { id: string; live: boolean }): JSX.Element {
  const { model, commands, id, live } = props;
  const ask = useCallback(() => model.api.share(id), [model, id]);
  const { answer } = useAnswer(live ? ask : null, useSnapshot(model).status);
  const { size } = new Set([...(answer?.readers ?? []), ...(answer?.set_readers ?? [])]);
  return (
    <ActionButton action={() => commands.execute(CommandIDs.share, { name: id })}>
      {size ? trans.__('Shared with %1', size) : trans.__('Share')}
    </ActionButton>
  );
}
